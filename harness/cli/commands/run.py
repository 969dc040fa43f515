"""`nnapi-harness run`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from harness.cli import options
from harness.cli.output import print_json
from harness.errors import InputError

_WITH_RESUME = ("resume", "device", "jobs", "json")


def command(
    context: typer.Context,
    inputs: options.Inputs = None,
    device: options.DeviceSpec = None,
    out: Annotated[
        Path | None, Option(metavar="RUN", help="The folder for the results. Default: a new one in ./runs.")
    ] = None,
    resume: Annotated[
        Path | None, Option(metavar="RUN", help="Finish a run that was interrupted, with its options.")
    ] = None,
    lists: options.Lists = Path("manifests"),
    accelerator: options.Accelerators = None,
    delegate: options.DelegateName = "nnapi",
    delegate_library: options.DelegateLibraries = None,
    delegate_option: options.DelegateOptions = None,
    fp16: options.Fp16 = False,
    max_partitions: Annotated[
        int, Option(min=0, metavar="N", help="Delegate at most N parts of a model. 0 is no limit.")
    ] = 0,
    preference: Annotated[
        Literal["low-power", "fast-single-answer", "sustained-speed"] | None,
        Option(help="NNAPI's execution preference."),
    ] = None,
    compilation_cache: Annotated[
        bool, Option("--compilation-cache", help="Compile each case a second time, from the cache, and check that too.")
    ] = False,
    timeout: options.Timeout = 30.0,
    tolerance: options.ToleranceName = "default",
    random: options.Random = 0,
    seed: options.Seed = 0,
    shape: options.Shapes = None,
    include_disabled: options.IncludeDisabled = False,
    only: options.Only = None,
    dtype: Annotated[
        list[str] | None, Option(metavar="TYPE", help="Only cases of this type, such as uint8. May be repeated.")
    ] = None,
    smoke: Annotated[bool, Option("--smoke", help="Only a few cases of each family.")] = False,
    failed_from: Annotated[Path | None, Option(metavar="RUN", help="Only the cases that failed in that run.")] = None,
    shard: Annotated[str | None, Option(metavar="I/N", help="Only part I of N equal parts, such as 1/4.")] = None,
    repeat: Annotated[int, Option(min=1, max=1000, metavar="N", help="Run each case N times, to find flaky ones.")] = 1,
    max_failures: Annotated[
        int | None, Option(min=1, metavar="N", help="Stop testing an accelerator after N failures.")
    ] = None,
    strict: Annotated[bool, Option("--strict", help="Also fail if a listed failure now passes.")] = False,
    reconnect: Annotated[
        float, Option(min=0, metavar="SECONDS", help="How long to wait if the device disconnects.")
    ] = 120.0,
    probe_seconds: Annotated[
        float,
        Option(
            min=0,
            max=86400,
            metavar="SECONDS",
            help="Time to confirm causes and learn rules for the lists. 0 skips that.",
        ),
    ] = 120.0,
    jobs: Annotated[
        int | None,
        Option(
            min=1,
            max=32,
            metavar="N",
            help="Run N cases at once on each accelerator. 1 is one case at a time on the whole device. "
            "Default: up to 6 if the driver compiles slowly.",
        ),
    ] = None,
    runtime: options.Runtime = None,
    json: options.Json = False,
) -> None:
    """Run cases on a device, and compare the outputs with those of TFLite's CPU kernels."""
    from harness import api
    from harness.report.progress_bar import ProgressBar

    with ProgressBar() as progress:
        if resume:
            _check_nothing_else_is_given(context)
            run = api.resume(resume, device=device, jobs=jobs, progress=progress)
        else:
            selection = options.selection(
                inputs,
                random,
                seed,
                include_disabled,
                shape,
                only,
                dtype=dtype,
                smoke=smoke,
                failed_from=failed_from,
                shard=shard,
            )
            backend = api.Backend(
                delegate=api.Delegate(delegate or "nnapi"),
                fp16=fp16,
                max_partitions=max_partitions,
                preference=api.Preference(preference) if preference else None,
                compilation_cache=compilation_cache,
                timeout=timeout,
                delegate_libraries=options.absolute(delegate_library),
                delegate_options=tuple(delegate_option or ()),
            )
            policy = api.Policy(
                lists=str(lists),
                tolerance=api.Tolerance(tolerance),
                strict=strict,
                repeat=repeat,
                max_failures=max_failures,
                reconnect=reconnect,
                probe_seconds=probe_seconds,
                jobs=jobs,
            )
            run = api.run(
                selection,
                device=device,
                out=out,
                accelerators=accelerator or (),
                backend=backend,
                policy=policy,
                runtime=runtime,
                progress=progress,
                command=["nnapi-harness", *sys.argv[1:]],
            )
    # Imported last, so that the workers start early.
    from harness.report.summary import summarize
    from harness.report.terminal import print_summary

    summary = summarize(run)
    (print_json if json else print_summary)(summary)
    raise typer.Exit(summary.exit_code)


def _check_nothing_else_is_given(context: typer.Context) -> None:
    for name in context.params:
        source = context.get_parameter_source(name)
        is_given = source and source.name == "COMMANDLINE" and context.params[name] not in ((), None)
        if is_given and name not in _WITH_RESUME:
            given = "an INPUT" if name == "inputs" else "--" + name.replace("_", "-")
            raise InputError(f"--resume: a resumed run keeps its own options, so it cannot take {given}. Drop that.")
