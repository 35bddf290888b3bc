"""Show progress on standard error."""

import asyncio
import contextlib
import shlex
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from chidu.config import Config
from chidu.i18n import Phrase
from chidu.utils.system import printable

_INTERRUPTED = Phrase(
    "Interrupted. What was done is saved. To go on, run again with --name {name}.",
    "已中断，完成的部分已保存。加 --name {name} 再次运行即可续跑。",
)
_SECONDS_BETWEEN_LOG_LINES = 15


@contextlib.contextmanager
def progress_display(name: str, total: int, config: Config) -> Iterator[Callable[[float], None]]:
    """Show a run's progress: a bar on a terminal, and elsewhere, if asked for, a line now and then."""
    console = _console()
    name, enabled = printable(name), config.progress
    try:
        if console.is_terminal and enabled is not False:
            label = TextColumn("{task.description}", markup=False)
            columns = label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn()
            with Progress(*columns, console=console, transient=True) as bar:
                task = bar.add_task(name, total=total)
                yield lambda share: bar.advance(task, share)
        else:
            yield _log_lines(console, name, total) if enabled else lambda share: None
    except asyncio.CancelledError:
        if enabled is not False:
            console.print(_INTERRUPTED.say(config.language, name=shlex.quote(name)))
        raise


@contextlib.contextmanager
def writing_display(opening: str, total: int, enabled: bool | None) -> Iterator[Callable[[], None]]:
    """Show the progress of generating cases: one line, and on a terminal a bar."""
    console = _console()
    has_bar = console.is_terminal and enabled is not False
    if enabled or has_bar:
        console.print(opening)
    bar = Progress(console=console, transient=True)
    task = bar.add_task("", total=total)
    with bar if has_bar else contextlib.nullcontext():
        yield lambda: bar.advance(task)


def _console() -> Console:
    return Console(stderr=True, force_jupyter=False, markup=False, highlight=False, emoji=False, soft_wrap=True)


def _log_lines(console: Console, name: str, total: int) -> Callable[[float], None]:
    done, last_line = 0.0, time.monotonic()
    console.print(f"{name}: 0/{total}")

    def advance(share: float) -> None:
        nonlocal done, last_line
        done += share
        if done == total or time.monotonic() - last_line > _SECONDS_BETWEEN_LOG_LINES:
            console.print(f"{name}: {int(done)}/{total}")
            last_line = time.monotonic()

    return advance
