"""`pcgbandit neural train`, `evaluate` and `solve`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from pcgbandit_server.errors import UserError

app = Typer(
    help="A neural preconditioner for five-point systems: FCG-NO, or our linear variant of it.",
    no_args_is_help=True,
)

ModelFile = Annotated[Path, Argument(help="The model's file.")]
PROBLEMS = "poisson, diffusion, or contrast (two materials, 1 and 100)."


@app.command()
def train(
    model: ModelFile,
    network: Annotated[
        str, Option(help="linear (our variant), or nonlinear (the published operator).")
    ] = "linear",
    width: Annotated[
        int | None, Option(help="Channels of the nonlinear network.", show_default="12")
    ] = None,
    problem: Annotated[str, Option(help=PROBLEMS)] = "poisson",
    grid: Annotated[int, Option(help="Interior nodes a side.")] = 32,
    loss: Annotated[str, Option(help="notay or l2.")] = "notay",
    residuals: Annotated[str, Option(help="krylov or random.")] = "krylov",
    systems: Annotated[
        int | None, Option(help="Training systems.", show_default="32, or 128 if nonlinear")
    ] = None,
    steps: Annotated[
        int | None, Option(help="Steps of Adam.", show_default="1500, or 4000 if nonlinear")
    ] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    resume: Annotated[bool, Option("--resume", help="Go on from the checkpoint.")] = False,
) -> None:
    """Train a model. Its file is also the checkpoint."""
    from rich.progress import Progress

    from pcgbandit_server.sparse.neural.model import NETWORKS

    if network not in NETWORKS:
        raise UserError(f"There is no network {network!r}. Choose {' or '.join(NETWORKS)}.")
    if width is not None and network == "linear":
        raise UserError("The linear variant has no --width. Add --network nonlinear.")
    sizes = {"width": width, "systems": systems, "steps": steps}
    given = {name: size for name, size in sizes.items() if size is not None}
    recipe = NETWORKS[network](problem, grid, loss, residuals, seed=seed, **given)
    try:
        from pcgbandit_server.sparse.neural import training
    except ModuleNotFoundError as error:
        raise UserError(
            f"Training needs {error.name}, from the `neural` extra. "
            "In the checkout, run: pip install '.[neural]'"
        ) from error
    if model.exists() and not resume:
        raise UserError(f"{model} exists. Add --resume to go on training it, or name a new file.")
    with Progress() as progress:
        task = progress.add_task("making data", total=recipe.steps)

        def show(step: int, value: float) -> None:
            progress.update(task, completed=step, description=f"loss {value:.4f}")
            if step % training.CHECKPOINT_STEPS == 0 and not progress.console.is_terminal:
                print(f"step {step}: loss {value:.4f}", flush=True)

        training.train(recipe, model, resume, show)
    print(f"Saved {model}.")


@app.command()
def evaluate(
    model: ModelFile,
    problem: Annotated[str | None, Option(help=f"{PROBLEMS}  [default: the model's]")] = None,
    grid: Annotated[int | None, Option(help="Nodes a side.  [default: the model's]")] = None,
    systems: Annotated[int, Option(min=1, max=10_000, help="Test systems.")] = 20,
    seed: Annotated[int, Option(min=0)] = 0,
    classical: Annotated[bool, Option("--classical", help="Add Jacobi, GS and ILU.")] = False,
) -> None:
    """Compare a model with other preconditioners on systems that it has not seen."""
    from rich.console import Console
    from rich.table import Table

    from pcgbandit_server.sparse.neural import evaluation, problems
    from pcgbandit_server.sparse.neural.model import Model

    trained = Model.load(model)
    recipe = trained.recipe
    problem, grid = problem or recipe.problem, recipe.grid if grid is None else grid
    table = Table(
        "Method",
        *(f"to {tolerance:g}" for tolerance in evaluation.TOLERANCES),
        f"ms to {evaluation.TIMED_TOLERANCE:g}",
        title=f"Mean iterations on {problem} {grid}",
        caption=f"FCG-NO: the {recipe.NAME}, trained on {recipe.problem} {recipe.grid}. "
        "inf: not reached.",
    )
    for name, method in evaluation.methods(trained, classical).items():
        unseen = problems.systems(problem, grid, systems, seed, training=False)
        score = evaluation.score(method, unseen)
        table.add_row(name, *(f"{mean:.1f}" for mean in score.mean), f"{1e3 * score.seconds:.2f}")
    Console(markup=False).print(table)


@app.command()
def solve(
    model: ModelFile,
    matrix: Annotated[Path, Argument(help="A: .npz from scipy.sparse.save_npz, or .mtx.")],
    rhs: Annotated[Path, Argument(help="b: .npy, .mtx, or text with a number on each line.")],
    output: Annotated[Path, Option(help="Where to write x, as .npy.")] = Path("x.npy"),
    rtol: Annotated[float, Option(help="Relative to the norm of b.")] = 1e-6,
    maxiter: Annotated[int, Option(min=1)] = 1000,
) -> None:
    """Solve A x = b from zero. Nothing is written unless it converges."""
    import io

    import numpy as np

    from pcgbandit_server.sparse.files import read_array
    from pcgbandit_server.sparse.neural.model import Model
    from pcgbandit_server.store.files import write_whole

    if output.resolve() in (model.resolve(), matrix.resolve(), rhs.resolve()):
        raise UserError(f"{output} is one of the inputs. Choose another --output.")
    trained, source = Model.load(model), read_array(rhs)
    source = source if isinstance(source, np.ndarray) else source.toarray()
    x, outcome = trained.solve(read_array(matrix), source, rtol=rtol, maxiter=maxiter)
    ratio = outcome.norms[-1] / (outcome.norms[0] or 1)
    result = f"{outcome.iterations} iterations, relative residual {ratio:.2e}"
    if outcome.info:
        raise UserError(
            f"Not converged ({outcome.status}): {result}. Check that A is definite and like the "
            f"model's {trained.recipe.problem} problem, or raise --rtol or --maxiter."
        )
    np.save(content := io.BytesIO(), x)
    write_whole(output, content.getvalue())
    print(f"Converged: {result}. Wrote {output}.")
