"""`pcgbandit run`, `compare` and `cases`."""

import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pcgbandit_server.cli.options import Fields, field_names
from pcgbandit_server.foam.running.options import Options

if TYPE_CHECKING:
    from pcgbandit_server.foam.comparing.compare import Compared
    from pcgbandit_server.foam.install.installation import Installation
    from pcgbandit_server.foam.running.recipes import Recipe

MAX_RANKS, MAX_REPEATS = 1_000_000, 100

Source = Annotated[
    str,
    typer.Argument(
        metavar="NAME_OR_PATH",
        help="A bundled case (see `pcgbandit cases`), your own, or a tutorial's relative path.",
    ),
]
Output = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="A new or empty folder to run in. Default: under runs/."),
]
EndTime = Annotated[float | None, typer.Option(metavar="T", help="The simulated time to stop at.")]
Steps = Annotated[
    int | None, typer.Option(metavar="N", min=1, max=10**9, help="Stop after N time steps instead.")
]
Resolution = Annotated[
    float | None, typer.Option(metavar="F", help="Multiply blockMesh's cells along each edge by F.")
]
Ranks = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, max=MAX_RANKS, help="Decompose the case for N MPI ranks."),
]
Docker = Annotated[
    bool, typer.Option("--docker", help="Run in a container, whose image is built if need be.")
]
Start = Annotated[
    str | None,
    typer.Option(
        "--from", metavar="TIME", help="Take the case as it is at latestTime or a stored time."
    ),
]
Script = Annotated[
    str | None, typer.Option(metavar="NAME", help="The case's script, if it is not Allrun.")
]
Repeats = Annotated[
    int | None, typer.Option(metavar="N", min=1, max=MAX_REPEATS, help="Time each copy N times.")
]
SecondSolver = Annotated[
    bool, typer.Option(help="Also run another stock solver, to judge the differences by.")
]


def run(
    source: Source,
    output: Output = None,
    end_time: EndTime = None,
    steps: Steps = None,
    resolution: Resolution = None,
    ranks: Ranks = None,
    fields: Fields = None,
    start: Start = None,
    script: Script = None,
    docker: Docker = False,
) -> None:
    """Mesh and run a copy of a case with PCGBandit, and show what was learned."""
    from pcgbandit_server import report

    options = Options(end_time, steps, resolution, ranks, field_names(fields), start, script)
    foam, recipe, output = _resolve("run", source, output, options, docker)
    from pcgbandit_server.foam.running import run as running
    from pcgbandit_server.foam.running.progress import ProgressBar

    with _interruptible(output):
        for case in running.run(foam, recipe, output, options, ProgressBar()):
            print()
            report.print_table(report.load(case))
            _offer_page(case)
    same = shlex.join(["pcgbandit", "compare", source, *options.flags()])
    print(f"To time it against your own solver: {same}")


def compare(
    source: Source,
    output: Output = None,
    end_time: EndTime = None,
    steps: Steps = None,
    resolution: Resolution = None,
    ranks: Ranks = None,
    fields: Fields = None,
    start: Start = None,
    script: Script = None,
    repeats: Repeats = None,
    second_solver: SecondSolver = True,
    docker: Docker = False,
) -> None:
    """Run copies of a case with its own solver and with PCGBandit, and compare them."""
    names = field_names(fields)
    options = Options(
        end_time, steps, resolution, ranks, names, start, script, repeats, second_solver
    )
    foam, recipe, output = _resolve("compare", source, output, options, docker)
    from pcgbandit_server.foam.comparing import compare as comparing
    from pcgbandit_server.foam.running.progress import ProgressBar

    with _interruptible(output):
        result = comparing.compare(foam, recipe, output, options, ProgressBar())
    _print_compared(result)
    _offer_page(result.ours.case.path)
    if result.comparison.failure:
        raise typer.Exit(1)


def _print_compared(result: "Compared") -> None:
    from rich.console import Console

    from pcgbandit_server.foam.running.logs import tail
    from pcgbandit_server.report import load, terminal, wording

    console, (comparison, ours) = Console(), result
    terminal.print_failure(comparison, console)
    if not ours.outcome.ok:
        print(f"{ours.outcome.name} failed. {tail(ours.outcome.log)}", file=sys.stderr)
        return
    results = load(ours.case.path)
    terminal.print_findings(results, console)
    leaders = ", ".join(f"{bandit.name}: {bandit.leader.name}" for bandit in results.bandits)
    print(f"\nThe leading arms are {wording.printable(leaders)}.")


def cases() -> None:
    """List the bundled cases, with their default and full end times."""
    from pcgbandit_server.foam.running.recipes import bundled_recipes

    for name, keys in bundled_recipes().items():
        ends = f"to {keys['end_time']:g} of {keys['full_end_time']:g}"
        print(f"{name:21}{ends:18}{keys['description']}")


def _resolve(
    command: str, source: str, output: Path | None, options: Options, docker: bool
) -> "tuple[Installation, Recipe, Path]":
    """Refuse a wrong name or a used folder before the plugin is built, which takes a while.

    With `docker`, the whole command runs in a container instead, and this one exits.
    """
    suffix = "" if command == "run" else f"-{command}"
    if docker:
        from pcgbandit_server.foam.containers.launch import launch

        raise typer.Exit(launch(command, source, output, suffix, options))
    from pcgbandit_server.foam.install import installation
    from pcgbandit_server.foam.running.copying import require_empty
    from pcgbandit_server.foam.running.recipes import find_recipe
    from pcgbandit_server.foam.running.run import default_output

    recipe = find_recipe(installation.ensure_toolchain(), source)
    output = (output or default_output(recipe, suffix)).expanduser()
    require_empty(output)
    return installation.ensure_installed(), recipe, output


@contextmanager
def _interruptible(output: Path) -> Iterator[None]:
    """Treat a closed terminal and a scheduler's SIGTERM like Ctrl-C, so that no solver is left."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:  # nohup has the last word.
            signal.signal(number, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        from pcgbandit_server.foam.running.run import cases_with_results

        print(f"\nStopped. The case so far is in {output}", file=sys.stderr)
        for case in cases_with_results(output):
            command = f"pcgbandit inspect {shlex.quote(str(case))}"
            print(f"What was learned is kept: {command}", file=sys.stderr)
        raise typer.Exit(130) from None


def _offer_page(case: Path) -> None:
    print(f"\nFor a page of charts: pcgbandit inspect {shlex.quote(str(case))} --html report.html")
