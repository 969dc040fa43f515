"""The progress bar of the commands that write cases."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int], None]]:
    """On stderr, if that is a terminal. It gives what to call for each case, with the number of them all."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(description, total=None)
        yield lambda total: progress.update(task, total=total, advance=1)
