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
        metavar="INPUT",
        help="A family such as conv, a case's label (* is a wildcard), a model, a zip test, a manifest or a folder. "
        "Default: the built-in suite.",
        show_default=False,
    ),
]
Random = Annotated[int, Option(min=0, metavar="N", help="Use N random graphs.")]
Seed = Annotated[
    int, Option(min=0, metavar="S", help="The seed for random graphs, and for inputs of a model that has none.")
]
IncludeDisabled = Annotated[
    bool, Option("--include-disabled", help="Also use the lines of a manifest that start with DISABLED_.")
]
DeviceSpec = Annotated[
    str | None,
    Option(
        "--device",
        metavar="D",
        help="An adb serial number, tcp:HOST:PORT, virtual, virtual:NAME, virtual:PROFILE.toml or qemu:ROOT. "
        "Default: the attached device.",
    ),
]
Runtime = Annotated[Path | None, Option(metavar="FILE", help="Use this TFLite or LiteRT AAR on the device.")]
Lists = Annotated[Path, Option(metavar="DIR", help="The folder of known_failures.txt and not_supported.txt.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Accelerators = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="An accelerator, or auto. May be repeated. Default: all except nnapi-reference."),
]
DelegateName = Annotated[
    Literal[CHOICES] | None,  # type: ignore[valid-type]
    Option(help="The delegate to test. Default: nnapi.", show_default=False),
]
DelegateLibraries = Annotated[
    list[Path] | None,
    Option(metavar="LIB.so", help="For --delegate external: its library. Repeat it for each library that it loads."),
]
DelegateOptions = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE", help="An option for --delegate external. May be repeated.")
]
Fp16 = Annotated[
    bool,
    Option("--fp16", help="Allow fp16, and accept its larger errors. A run does this itself if a driver needs it."),
]
Timeout = Annotated[float, Option(min=0.01, max=86400, metavar="SECONDS", help="How long one case may take.")]
TOLERANCE_HELP = "The limits that outputs must meet: the harness's own, those of zip tests, or those of Android's CTS."
ToleranceName = Annotated[Literal["default", "zip", "cts"], Option(help=TOLERANCE_HELP)]
Only = Annotated[
    list[str] | None, Option(metavar="LABEL", help="Only cases with this label (* is a wildcard). May be repeated.")
]
Shapes = Annotated[
    list[str] | None, Option(metavar="NAME=1,224,224,3", help="The shape of a model's input. May be repeated.")
]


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
