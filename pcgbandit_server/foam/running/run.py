"""`pcgbandit run`: a copy of a case, from its mesh to its last step, with PCGBandit."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam import prepare
from pcgbandit_server.foam.editing import enable
from pcgbandit_server.foam.install.installation import Installation
from pcgbandit_server.foam.running import parallel, scripts
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.running.copying import require_empty, require_outside
from pcgbandit_server.foam.running.progress import Progress
from pcgbandit_server.foam.running.recipes import Recipe
from pcgbandit_server.foam.solve import solve
from pcgbandit_server.store.runs import run_folders, store_folder


@dataclass(frozen=True)
class Options:
    """What `run` and `compare` may change about a case. None leaves it as the case has it."""

    end_time: float | None = None
    steps: int | None = None
    resolution: float | None = None
    ranks: int | None = None
    fields: Sequence[str] | None = None

    def flags(self) -> Iterator[str]:
        """The same as command-line options."""
        for name, value in asdict(self).items():
            for item in value if isinstance(value, list | tuple) else [value]:
                if item is not None:
                    yield f"--{name.replace('_', '-')}={item}"


def run(
    foam: Installation, recipe: Recipe, output: Path, options: Options, progress: Progress
) -> list[Path]:
    """Run the case in `output`, and return the cases in which something was learned."""
    with claimed(output, recipe):
        scripted = not recipe.bundled and (recipe.sources[0] / "Allrun").is_file()
        if scripted and options.ranks is None:
            _run_allrun(foam, recipe, output, options, progress)
        else:
            case = prepare_stock(foam, recipe, output, options, progress)
            enable(case, options.fields)
            solve(foam, case, progress=progress)
            if Case(case).processors:
                with progress.follow("Reconstructing", case):
                    outcome = parallel.reconstruct(foam, case)
                if not outcome.ok:
                    progress.note(f"The results stay in the processor folders: see {outcome.log}")
    if cases := cases_with_results(output):
        return cases
    raise UserError(
        f"The run in {output} ended, but PCGBandit was never called. The case may have no step "
        "left before its end time (give --end-time), or its Allrun may replace system/fvSolution "
        "(give --ranks 1, which switches the solver after the meshing)."
    )


def cases_with_results(output: Path) -> list[Path]:
    cases = [each.path for each in Case.all_in(output)] if output.is_dir() else []
    return [case for case in cases if run_folders(store_folder(case))]


def prepare_stock(
    foam: Installation, recipe: Recipe, folder: Path, options: Options, progress: Progress
) -> Path:
    return prepare.prepare(
        foam,
        recipe,
        folder,
        end_time=options.end_time,
        steps=options.steps,
        resolution=options.resolution,
        ranks=options.ranks or 1,
        enabled=False,
        progress=progress,
    )


def default_output(recipe: Recipe, suffix: str = "") -> Path:
    """`runs/NAME`, here or, from inside the case, beside it."""
    output = Path("runs", recipe.name + suffix)
    inside = output.resolve().is_relative_to(recipe.sources[0])
    return recipe.sources[0].parent / output if inside else output


@contextmanager
def claimed(output: Path, recipe: Recipe) -> Iterator[None]:
    """Take an empty folder, and give it back if the case is refused before anything has run."""
    for source in recipe.sources:
        require_outside(output, source)
    require_empty(output)
    existed = output.exists()
    output.mkdir(parents=True, exist_ok=existed)
    try:
        yield
    except UserError:
        if not any(output.rglob("log.*")):
            for path in output.iterdir():
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
            if not existed:
                output.rmdir()
        raise


def _run_allrun(
    foam: Installation, recipe: Recipe, output: Path, options: Options, progress: Progress
) -> None:
    factor = prepare.copy(foam, recipe, output, options.end_time, options.resolution, progress)
    refusals, cases = [], [each.path for each in Case.all_in(output)]
    for case in cases:
        try:
            enable(case, options.fields)
        except UserError as refusal:  # Some of several cases only make a mesh.
            refusals.append(refusal)
        else:
            Case(case).set_end(options.end_time, options.steps)
    if refusals and len(refusals) == len(cases):
        raise refusals[0]
    for refused in refusals:
        progress.note(f"Left as it is: {refused}")
    with (
        progress.follow("Allrun", output, solving=True) as tick,
        scripts.stand_ins(parallel.mpi_environment(foam), factor) as ours,
    ):
        scripts.run_allrun(output, ours, None, tick)
