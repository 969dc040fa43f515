"""Options that several commands share. Nothing heavy is imported here."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Inputs = Annotated[
    list[str] | None,
    Argument(
        metavar="[INPUT]...",
        help="Families, labels (* is a wildcard), manifests, zip tests, models, folders. Default: the built-in suite.",
        show_default=False,
    ),
]
Random = Annotated[int, Option(min=0, metavar="N", help="Take N random graphs.")]
Seed = Annotated[
    int, Option(min=0, metavar="S", help="The seed of random graphs, and of inputs for a model with none.")
]
IncludeDisabled = Annotated[bool, Option("--include-disabled", help="Also take a manifest's DISABLED_ lines.")]
DeviceSpec = Annotated[
    str | None,
    Option(
        "--device",
        metavar="D",
        help="An adb serial, tcp:HOST:PORT, virtual, virtual:NAME, virtual:PROFILE.toml or qemu:ROOT.",
    ),
]
Runtime = Annotated[Path | None, Option(metavar="FILE", help="Your own TFLite or LiteRT AAR.")]
Lists = Annotated[Path, Option(metavar="DIR", help="The folder of known_failures.txt and not_supported.txt.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
