"""A progress bar, shown only in a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn


@contextmanager
def open_progress_bar() -> Iterator[Callable[[float, str], None]]:
    """Yield a callback that takes the completed fraction (0 to 1) and a description."""
    console = Console(stderr=True)
    columns = [
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
    ]
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as progress:
        task_id = progress.add_task("", total=1)
        yield lambda fraction, description: progress.update(
            task_id, completed=fraction, description=description
        )
