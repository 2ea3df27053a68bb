"""Shows how far a case has come, by reading its logs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import rich.progress
from rich.console import Console

from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.running.logs import end_of
from pcgbandit_server.foam.running.pyfoam import latest_time

Tick = Callable[[], None]


class Progress:
    """Shows nothing."""

    def note(self, text: str) -> None:
        pass

    @contextmanager
    def follow(self, title: str, folder: Path, solving: bool = False) -> Iterator[Tick | None]:
        """Yield a function to call now and then while commands run in `folder`."""
        yield None


class ProgressBar(Progress):
    """A bar on a terminal; elsewhere, a line when each stage starts and at each tenth."""

    def __init__(self) -> None:
        self.console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)

    def note(self, text: str) -> None:
        self.console.print(text)

    @contextmanager
    def follow(self, title: str, folder: Path, solving: bool = False) -> Iterator[Tick | None]:
        solver, start, end = None, 0.0, None
        if solving and Case(folder).exists:
            case = Case(folder)
            solver, start, end = case.named_application, case.start_time, case.end_time
        bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description:<24}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            rich.progress.TimeElapsedColumn(),
            rich.progress.TextColumn("{task.fields[state]}", markup=False),
            console=self.console,
            auto_refresh=False,
            disable=not self.console.is_terminal,
        )
        task, tenths = bar.add_task(title, total=None, state=""), 0

        def tick() -> None:
            nonlocal tenths
            state, time = _latest(folder, solver)
            state = state if time is None else f"time {time:.4g}"
            if time is not None and end is not None and end > start:
                done, state = (time - start) / (end - start), f"{state} of {end:g}"
                bar.update(task, total=1, completed=min(done, 0.999))
                if bar.disable and tenths < int(10 * done) < 10:
                    tenths = int(10 * done)
                    self.note(f"  {state}")
            bar.update(task, state=state, refresh=True)

        if bar.disable:
            self.note(title)
            yield tick
            return
        with bar:
            yield tick
            bar.update(task, total=1, completed=1, state="")


def _latest(folder: Path, solver: str | None) -> tuple[str, float | None]:
    """The command whose log was written last and, if it is the solver, its simulated time."""
    with suppress(OSError, ValueError):  # There is no log yet, or a script has moved it.
        logs = (log for log in folder.glob("log.*") if "Allrun" not in log.name)
        log = max(logs, key=lambda log: log.stat().st_mtime_ns)
        name = log.name.split(".")[1]
        return name, latest_time(end_of(log)) if name == solver else None
    return "", None
