"""Options that several commands share. Nothing heavy is imported here."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from harness.delegates import CHOICES
from harness.errors import InputError

if TYPE_CHECKING:
    from harness.options import Selection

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
Accelerators = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="An accelerator, or auto. May repeat. Default: all but nnapi-reference."),
]
DelegateName = Annotated[
    Literal[CHOICES] | None,  # type: ignore[valid-type]
    Option(help="The delegate to test. Default: nnapi.", show_default=False),
]
DelegateLibraries = Annotated[
    list[Path] | None,
    Option(metavar="LIB.so", help="For --delegate external: its library. Repeat it for the libraries that it loads."),
]
DelegateOptions = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="For --delegate external. May repeat.")]
Fp16 = Annotated[bool, Option("--fp16", help="Let the accelerator compute in fp16, and judge it so.")]
Timeout = Annotated[float, Option(min=0.01, max=86400, metavar="SECONDS", help="How long one case may take.")]
ToleranceName = Annotated[Literal["default", "zip", "cts"], Option(help="The rule for float outputs.")]
Only = Annotated[list[str] | None, Option(metavar="LABEL", help="Only these of the inputs' cases. May repeat.")]
Shapes = Annotated[list[str] | None, Option(metavar="NAME=1,224,224,3", help="A model input's size. May repeat.")]


def selection(
    inputs: list[str] | None,
    random: int = 0,
    seed: int = 0,
    include_disabled: bool = False,
    shape: list[str] | None = None,
    only: list[str] | None = None,
    *,
    dtype: list[str] | None = None,
    smoke: bool = False,
    failed_from: Path | None = None,
    shard: str | None = None,
) -> "Selection":
    """From the options of these names, as typer gives them."""
    from harness.options import Selection

    return Selection(
        inputs=tuple(inputs or ()),
        random=random,
        seed=seed,
        include_disabled=include_disabled,
        shapes=_parse_shapes(shape),
        only=tuple(only or ()),
        dtypes=tuple(name.strip() for names in dtype or () for name in names.split(",")),
        smoke=smoke,
        failed_from=str(failed_from) if failed_from else None,
        shard=_parse_shard(shard) if shard is not None else None,
    )


def absolute(paths: list[Path] | None) -> tuple[str, ...]:
    """Links are not followed, since a library is loaded by its own name."""
    return tuple(str(path.absolute()) for path in paths or ())


def _parse_shapes(texts: list[str] | None) -> dict[str, tuple[int, ...]]:
    from harness.cases.values import parse_shape

    shapes = {}
    for text in texts or ():
        name, _, sizes = text.rpartition("=")
        try:
            shapes[name.strip()] = parse_shape(sizes)
        except ValueError:
            name = ""
        if not name:
            raise InputError(f"--shape {text}: not a name and sizes. Write it as NAME=1,224,224,3.")
    return shapes


def _parse_shard(text: str) -> tuple[int, int]:
    try:
        number, count = map(int, text.split("/"))
    except ValueError:
        raise InputError(f"--shard {text}: not of the form I/N. Write 1/4 for the first of four.") from None
    return number, count
