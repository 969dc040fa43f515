"""What `lab` prints."""

from msgspec.structs import asdict

from harness.judge.record import DeviceState, LabDevice
from harness.lab.night import NightResult
from harness.lab.nights import night_of
from harness.reduce.reducer import Reduction
from harness.report.summary import Summary, summarize
from harness.report.terminal import print_summary
from harness.text import printable


class NightSummary(Summary):
    """A run's summary, and what a night adds to it."""

    night: str
    seed: int
    resumed: bool
    devices: list[LabDevice]
    reductions: list[Reduction]
    deleted: list[str]
    index: str


def summarize_night(result: NightResult) -> NightSummary:
    run, night = result.run, night_of(result.run)
    return NightSummary(
        **asdict(summarize(run)),
        night=night.name,
        seed=run.info.selection.seed,
        resumed=result.resumed,
        devices=night.devices,
        reductions=result.reductions,
        deleted=result.deleted,
        index=str(run.path.parent / "index.html"),
    )


def print_night(summary: NightSummary) -> None:
    lines = [f"Night {summary.night}, seed {summary.seed}. What changed is in {summary.index}"]
    for device in summary.devices:
        if device.state is DeviceState.PRESENT:
            lines.append(f"  {device.id}: tested as {device.name}")
        elif any(device.id in text and device.reason in text for text in summary.stopped):
            lines.append(f"  {device.id}: {device.state}")  # The run's summary, below, gives the reason.
        else:
            lines.append(f"  {device.id}: {device.state}: {device.reason}")
    lines += [f"  Reduced on {each.target}: {each.folder}" for each in summary.reductions]
    if summary.deleted:
        lines.append(f"  Deleted old nights: {', '.join(summary.deleted)}")
    print(*map(printable, lines), "", sep="\n")
    print_summary(summary)
