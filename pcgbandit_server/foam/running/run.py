"""`pcgbandit run`: a copy of a case, from its mesh to its last step, with PCGBandit."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing import enable
from pcgbandit_server.foam.install.installation import Installation
from pcgbandit_server.foam.prepare import prepare_in
from pcgbandit_server.foam.running import parallel, scripts
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.running.copying import require_empty, require_outside
from pcgbandit_server.foam.running.gate import VARIABLE, Program
from pcgbandit_server.foam.running.options import Options
from pcgbandit_server.foam.running.progress import Progress
from pcgbandit_server.foam.running.recipes import Recipe
from pcgbandit_server.foam.running.script_run import ScriptRun
from pcgbandit_server.foam.running.workspace import Workspace, make_workspace
from pcgbandit_server.foam.solve import solve, solver_variables
from pcgbandit_server.store.runs import run_folders, store_folder


def run(
    foam: Installation, recipe: Recipe, output: Path, options: Options, progress: Progress
) -> list[Path]:
    """Run the case in `output`, and return the cases in which something was learned."""
    with claimed(output, recipe):
        whole = not recipe.bundled and options.ranks is None
        workspace = make_workspace(foam, recipe, output, options, whole)
        script = workspace.script
        if whole and script and (script.name == scripts.USUAL or options.script):
            _run_script(foam, workspace, script, options, progress)
        else:
            _run_solver(foam, recipe, workspace, options, progress)
    if cases := cases_with_results(output):
        return cases
    raise UserError(
        f"The run in {output} ended, but PCGBandit was never called. The case may have no step "
        "left before its end time (give --end-time), or its script may start no solver (give "
        "--ranks 1, which starts the `application` of controlDict after it)."
    )


def cases_with_results(output: Path) -> list[Path]:
    cases = Case.all_in(output) if output.is_dir() else []
    return [case.path for case in cases if run_folders(store_folder(case.path))]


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


def _run_solver(
    foam: Installation, recipe: Recipe, workspace: Workspace, options: Options, progress: Progress
) -> None:
    prepared = prepare_in(foam, recipe, workspace, options, progress)
    case = prepared.case
    for note in workspace.notes:
        progress.note(note)
    enable(case.path, options.fields)
    variables = solver_variables(foam, prepared.variables, options.steps)
    solve(foam, case.path, variables, command=prepared.command, progress=progress)
    if case.processors and (prepared.decomposed_by_us or options.ranks):
        try:
            with progress.follow("Reconstructing", case.path):
                parallel.reconstruct(foam, case, [], variables=prepared.variables)
        except UserError as error:
            progress.note(f"The results stay in the processor folders: {error}")


def _run_script(
    foam: Installation, workspace: Workspace, script: Path, options: Options, progress: Progress
) -> None:
    """Each solver is switched as it begins, so the script may first replace any dictionary."""
    refusals: dict[Path, UserError] = {}
    switched: set[Path] = set()

    def at_solver(program: Program) -> list[str] | None:
        case = program.case
        try:
            enable(case.path, options.fields)
        except UserError as refusal:
            if case.path == workspace.top.resolve():
                raise
            refusals[case.path] = refusal
        workspace.keep_warm_start(case)
        end = options.end_time
        if (
            not options.steps
            and end is not None
            and case.path in switched
            and case.start_time >= end
        ):
            case.set_controls({"stopAt": "endTime", "endTime": f"{end:.15g}"})  # A later stage
        else:
            case.set_end(end, options.steps)
        switched.add(case.path)
        paths = {"LD_LIBRARY_PATH": program.environment.get("LD_LIBRARY_PATH", "/")}
        settings = [f"{k}={v}" for k, v in solver_variables(foam, paths, options.steps).items()]
        return ["env", "-u", VARIABLE, *settings, program.executable, *program.arguments]

    for note in workspace.notes:
        progress.note(note)
    running = ScriptRun(foam, workspace, at_solver)
    with progress.follow(script.name, workspace.top, solving=True) as tick:
        running.script(script, None, tick)
    running.scaler.require_used()
    if refusals and refusals.keys() == switched:
        raise next(iter(refusals.values()))
    for refused in refusals.values():
        progress.note(f"Left with its own solvers: {refused}")
