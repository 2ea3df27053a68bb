"""Training data, losses and the training loop. The only module that imports JAX."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from pcgbandit_server.errors import UserError
from pcgbandit_server.sparse.factorisations import complete
from pcgbandit_server.sparse.fcg import flexible_cg, norm
from pcgbandit_server.sparse.grids import faces
from pcgbandit_server.sparse.neural import linear, nonlinear
from pcgbandit_server.sparse.neural.linear import Array, Weights
from pcgbandit_server.sparse.neural.model import Model, NonlinearRecipe, Recipe, read_checkpoint
from pcgbandit_server.sparse.neural.problems import System, check_problem, systems

CG_ITERATIONS = 100
RESIDUALS_KEPT = 12  # For each system
BATCH = (2, 3)  # Systems, and residuals of each
LEARNING_RATE = 0.02
FULL_RATE_WIDTH = 6  # Adam moves every weight alike, so a wider layer's rate falls as 1 / width
CHECKPOINT_STEPS = 100
MAX_NODES = 2**24  # Over all training systems, which take about 120 bytes for each
MAX_ACTIVATIONS = 2**22  # Width times nodes. A step keeps each one many times for the gradient


def krylov_residuals(system: System, rng: np.random.Generator) -> list[np.ndarray]:
    """A sample of the residuals that plain CG meets."""
    seen = []

    def record(residual: np.ndarray) -> np.ndarray:
        seen.append(residual.copy())
        return residual.copy()

    target = 1e-12 * norm(system.matrix @ system.guess)
    flexible_cg(system.matrix, system.rhs, system.guess.copy(), record, target, CG_ITERATIONS)
    return [seen[index] for index in rng.integers(len(seen), size=RESIDUALS_KEPT)]


def random_residuals(system: System, rng: np.random.Generator) -> list[np.ndarray]:
    """The residuals of random first guesses."""
    guesses = rng.normal(size=(RESIDUALS_KEPT, len(system.rhs)))
    return [system.rhs - system.matrix @ guess for guess in guesses]


def energy(field: Array, across: Array, along: Array) -> Array:
    """The squared A-norm, as a sum over faces: it has no cancellation in single precision."""
    jumps = [jnp.diff(field, axis=axis, prepend=0.0, append=0.0) for axis in (-2, -1)]
    return (across * jumps[0] ** 2).sum((-2, -1)) + (along * jumps[1] ** 2).sum((-2, -1))


def squares(field: Array, across: Array, along: Array) -> Array:
    return (field**2).sum((-2, -1))


RESIDUALS = {"krylov": krylov_residuals, "random": random_residuals}
SQUARED_NORMS = {"notay": energy, "l2": squares}


def examples(recipe: Recipe) -> list[np.ndarray]:
    """Unit residuals, their errors, features and face coefficients, each stacked by system."""
    n, rng, rows = recipe.grid, np.random.default_rng(recipe.seed), []
    for system in systems(recipe.problem, n, recipe.systems, recipe.seed, training=True):
        diagonal = system.matrix.diagonal().reshape(n, n)
        scale = np.exp(np.log(diagonal).mean())  # The network sees only ratios to this
        residuals = np.array([r / norm(r) for r in RESIDUALS[recipe.residuals](system, rng)])
        errors = scale * complete(system.matrix)(residuals.T).T
        row = [
            residuals.reshape(-1, n, n),
            errors.reshape(-1, n, n),
            linear.coefficient_features(diagonal),
            *faces(system.coefficient),
        ]
        rows.append([array.astype(np.float32) for array in row])
    return [np.stack(column) for column in zip(*rows, strict=True)]


def mean_loss(weights: Weights, batch: list[Array], recipe: Recipe) -> Array:
    """The mean of `|B(r) - e| / |e|`, where `A e = r`."""
    residuals, errors, features, *face = batch
    if isinstance(recipe, NonlinearRecipe):
        outputs = nonlinear.apply(jnp, weights, residuals)
    else:
        gates = jax.vmap(partial(linear.gates, jnp, weights))(features)
        outputs = linear.apply(linear.filters(jnp, weights, recipe.grid), gates[:, None], residuals)
    squared = jax.vmap(SQUARED_NORMS[recipe.loss])
    return jnp.sqrt(squared(outputs - errors, *face) / squared(errors, *face)).mean()


def _check(recipe: Recipe) -> None:
    check_problem(recipe.problem, recipe.grid)
    for word, table in ((recipe.loss, SQUARED_NORMS), (recipe.residuals, RESIDUALS)):
        if word not in table:
            raise UserError(f"There is no option {word!r}. Choose {' or '.join(table)}.")
    most = MAX_NODES // recipe.grid**2
    if not 1 <= recipe.systems <= most or recipe.steps < 1:
        raise UserError(f"On this grid, train on 1 to {most} systems for at least one step.")
    widest = MAX_ACTIVATIONS // recipe.grid**2
    if isinstance(recipe, NonlinearRecipe) and recipe.width > widest:
        raise UserError(f"On this grid, train a width of at most {widest}, or use a coarser grid.")


def _learning_rate(recipe: Recipe) -> float:
    if isinstance(recipe, NonlinearRecipe):
        return LEARNING_RATE * min(1, FULL_RATE_WIDTH / recipe.width)
    return LEARNING_RATE


def train(
    recipe: Recipe,
    path: Path | None = None,
    resume: bool = False,
    progress: Callable[[int, float], None] = lambda step, loss: None,
) -> Model:
    """Train with Adam, saving to `path` as it goes. A resumed run ends as an unbroken one would."""
    model = Model.untrained(recipe)
    _check(recipe)
    schedule = optax.cosine_decay_schedule(_learning_rate(recipe), recipe.steps, alpha=0.002)
    optimiser = optax.flatten(
        optax.chain(optax.clip_by_global_norm(1), optax.adam(schedule, b2=0.99))
    )
    state = optimiser.init(model.weights)
    if path and resume:
        model, extra = read_checkpoint(path)
        if model.recipe != recipe or "optimiser" not in extra:
            raise UserError(f"{path} was begun as {model.recipe}. Resume with the same options.")
        state = ravel_pytree(state)[1](jnp.asarray(extra["optimiser"]))

    @jax.jit
    def step(weights: Weights, state: Any, batch: list[Array]) -> tuple[Any, Any, Array]:
        loss, gradient = jax.value_and_grad(mean_loss)(weights, batch, recipe)
        updates, state = optimiser.update(gradient, state)
        return optax.apply_updates(weights, updates), state, loss

    residuals, errors, *of_system = examples(recipe)
    weights = model.weights
    for done in range(model.steps_done + 1, recipe.steps + 1):
        rng = np.random.default_rng([recipe.seed, done])
        chosen = rng.integers(recipe.systems, size=BATCH[0])
        kept = chosen[:, None], rng.integers(RESIDUALS_KEPT, size=BATCH)
        batch = [residuals[kept], errors[kept], *(array[chosen] for array in of_system)]
        weights, state, loss = step(weights, state, batch)
        if not np.isfinite(loss):
            raise UserError(f"Training diverged at step {done}. Try another seed.")
        if done % CHECKPOINT_STEPS == 0 or done == recipe.steps:
            model = Model(recipe, jax.device_get(weights), done)
            if path:
                model.save(path, optimiser=np.asarray(ravel_pytree(state)[0]))
        progress(done, float(loss))
    return model
