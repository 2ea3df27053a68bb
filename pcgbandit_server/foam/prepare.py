"""Makes a copy of a case that is ready for its solver: edited, meshed and decomposed."""

import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pcgbandit_server.bundled_files import bundled
from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing import enable
from pcgbandit_server.foam.install.installation import Installation
from pcgbandit_server.foam.running import parallel, scripts
from pcgbandit_server.foam.running.case import MODULAR, Case
from pcgbandit_server.foam.running.gate import ORIGINAL, VARIABLE, Program, without_option
from pcgbandit_server.foam.running.logs import tail
from pcgbandit_server.foam.running.options import Options
from pcgbandit_server.foam.running.progress import Progress, Tick
from pcgbandit_server.foam.running.recipes import Recipe, find_recipe
from pcgbandit_server.foam.running.script_run import SUBMIT_FOLDERS, ScriptRun, Stop
from pcgbandit_server.foam.running.start import START_FIELDS
from pcgbandit_server.foam.running.workspace import Workspace, make_workspace

# What the shell, the gate or an MPI launcher has set for one process, and not the script
_NOT_THE_SCRIPTS = (
    "PMI",
    "OMPI_",
    "OPAL_",
    "PRTE_",
    "HYDRA_",
    "HYDI_",
    "MPI",
    "I_MPI_",
    "SLURM",
    "HWLOC_",
)
_OURS_TO_SET = ("PATH", "PWD", "OLDPWD", "SHLVL", "_", "LD_PRELOAD", "FOAM_MPI")
_GIVEN_TO_SCRIPTS = (VARIABLE, ORIGINAL, *SUBMIT_FOLDERS)


@dataclass(frozen=True)
class Prepared:
    """A case under `root`, with the solver's command and the variables that its script set."""

    root: Path
    case: Case
    command: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    decomposed_by_us: bool = False

    def clone(self, root: Path) -> "Prepared":
        shutil.copytree(self.root, root, symlinks=True)
        old, new = str(self.root.resolve()), str(root.resolve())
        return replace(
            self,
            root=root,
            case=Case(root / self.case.path.relative_to(self.root)),
            command=[word.replace(old, new) for word in self.command],
            variables={key: value.replace(old, new) for key, value in self.variables.items()},
        )


def prepare(
    foam: Installation,
    source: str | Path | Recipe,
    folder: Path,
    *,
    end_time: float | None = None,
    steps: int | None = None,
    resolution: float | None = None,
    ranks: int = 1,
    enabled: bool = True,
    fields: Sequence[str] | None = None,
    keys: Mapping[str, str] | None = None,
    limit: float | None = None,
    progress: Progress | None = None,
) -> Path:
    """Prepare a bundled case, an installed tutorial or a user's case in the empty `folder`.

    Returns the case to solve: `folder`, or a sub-folder if the script starts its solver in one or
    reads from beside the case. `keys` are added to each switched entry, and `limit` is in seconds
    for each meshing command.
    """
    recipe, options = find_recipe(foam, source), Options(end_time, steps, resolution, ranks)
    workspace = make_workspace(foam, recipe, folder, options)
    case = prepare_in(foam, recipe, workspace, options, progress or Progress(), limit).case
    if enabled:
        enable(case.path, fields, keys)
    return case.path


def prepare_in(
    foam: Installation,
    recipe: Recipe,
    workspace: Workspace,
    options: Options,
    progress: Progress,
    limit: float | None = None,
) -> Prepared:
    """With its own solvers. What ran and what was left out is added to the workspace's notes."""
    prepared, as_decomposed = Prepared(workspace.root, Case(workspace.top)), False
    if workspace.start.time is None:
        with progress.follow("Meshing", workspace.top) as tick:
            if workspace.script:
                prepared, as_decomposed = _until_solver(foam, recipe, workspace, limit, tick)
            else:
                _usual_steps(foam, recipe, workspace, limit, tick)
    case = prepared.case
    workspace.keep_warm_start(case)
    case.set_end(recipe.end_time if options.end_time is None else options.end_time, options.steps)

    ranks = options.ranks or (1 if recipe.bundled else case.ranks)
    if ranks > (cores := parallel.local_cores() or ranks):
        crowded = f"The case is decomposed for {ranks} ranks, but there are {cores} cores"
        if options.ranks or options.start:
            progress.note(f"{ranks} ranks on {cores} cores are slow, and their times mean little.")
        else:
            workspace.notes.append(f"{crowded}, so it ran on {cores}. --ranks chooses otherwise.")
            ranks = cores
    if ranks == case.ranks and (ranks > 1 or not case.processors):
        parallel.state_ranks(case)
        return prepared
    if case.processors and not as_decomposed:
        times = ["-time", f"{case.start_time:.17g}", *["-withZero"] * (not case.start_time)]
        with progress.follow("Reconstructing", case.path):
            parallel.reconstruct(foam, case, times, limit, prepared.variables)
    parallel.remove_decomposition(case)
    if ranks > 1:
        with progress.follow("Decomposing", case.path):
            parallel.decompose(foam, case.path, ranks, limit, prepared.variables)
    command = without_option(prepared.command, "-decomposeParDict")
    return replace(prepared, command=command, decomposed_by_us=ranks > 1)


def _until_solver(
    foam: Installation, recipe: Recipe, workspace: Workspace, limit: float | None, tick: Tick | None
) -> tuple[Prepared, bool]:
    """Also tells whether the serial case holds all that any processor folders do."""
    script, solver = workspace.top / str(workspace.start.script), list[Program]()

    def at_solver(program: Program) -> None:
        named = program.name in (program.case.named_application or program.name, *MODULAR)
        if named or not scripts.starts_application(script, program.case):  # Else an earlier stage
            solver.append(program)
            raise Stop

    run = ScriptRun(foam, workspace, at_solver)
    outcome = run.script(script, limit, tick)
    run.scaler.require_used()
    case = Case(workspace.top)
    if solver:
        case = Case(workspace.root / solver[0].case.path.relative_to(workspace.root.resolve()))
    ran = f"{script.name} ran {', '.join(run.programs) or 'no OpenFOAM program'}"
    if outcome:
        if not (case.exists and case.has_mesh and case.times) or run.solvers:
            raise UserError(
                f"{ran}, and ended without starting the `application` of a controlDict. Make it "
                f"start that solver. {scripts.AS_IT_IS} {tail(outcome.log)}"
            )
        workspace.notes.append(f"{ran}, and no solver. {case.application} was started after it.")
        return Prepared(workspace.root, case), run.is_as_decomposed(case)

    program = solver[0]
    if program.option("-world") or "externalCoupled" in case.function_types:
        raise UserError(
            f"{script.name} couples several solvers, by -world or externalCoupled, which cannot be "
            "started one by one. Use `pcgbandit run` without --ranks, or `pcgbandit enable`."
        )
    if not recipe.bundled:
        workspace.notes.append(
            f"{ran}, and was stopped where it starts {program.name}. The rest of it was left out."
        )
    as_decomposed = run.is_as_decomposed(case)
    if "-parallel" not in program.arguments:
        parallel.remove_decomposition(case)
    if program.name != case.named_application:
        case.set_controls({"application": program.name})
    for log in case.path.glob("log.*"):
        if not log.stat().st_size:  # The solver's: with it there, runApplication would skip.
            log.unlink()
    arguments = [word for word in without_option(program.arguments, "-case") if word != "-parallel"]
    given = parallel.mpi_environment(foam)
    variables = {
        key: value
        for key, value in program.environment.items()
        if given.get(key) != value
        and key not in (*_OURS_TO_SET, *_GIVEN_TO_SCRIPTS)
        and not key.startswith(_NOT_THE_SCRIPTS)
    }
    return Prepared(
        workspace.root, case, [program.executable, *arguments], variables
    ), as_decomposed


def _usual_steps(
    foam: Installation, recipe: Recipe, workspace: Workspace, limit: float | None, tick: Tick | None
) -> None:
    """A recipe's commands, or what a case without a script needs before its solver."""
    case, commands = Case(workspace.top), recipe.mesh
    if not case.times:
        stored = [case.path / name for name in START_FIELDS if (case.path / name).is_dir()]
        if not stored:
            raise UserError(
                f"{workspace.original} has no start fields: neither a time folder nor "
                f"{' or '.join(START_FIELDS)}. Put them in 0, or name its script with --script."
            )
        shutil.copytree(stored[0], case.path / "0")
    if not commands and (workspace.factor != 1 or not case.has_mesh):
        snapped = (case.path / "system/snappyHexMeshDict").exists()
        if snapped or not any(case.path.glob("*/**/blockMeshDict*")):
            raise UserError(
                f"{workspace.original} has no mesh, and no Allrun that says how to make one. "
                "Mesh it first, or name its script with --script."
            )
        commands = [["blockMesh"]] + [["setFields"]] * (case.path / "system/setFieldsDict").exists()
    run = ScriptRun(foam, workspace, lambda _: None)
    for command in commands:
        name = Path(command[0]).stem
        if command[0].endswith(".py"):
            command = [sys.executable, str(bundled("cases") / command[0]), *command[1:]]
        if outcome := run.command(command, case.path, name, limit, tick):
            outcome.check()
    if run.programs and not recipe.bundled:
        workspace.notes.append(f"The case has no script, so {' and '.join(run.programs)} ran.")
