"""The tables of docs/neural.md.

    python benchmarks/neural.py train FOLDER      # the linear variant's models that FOLDER lacks
    python benchmarks/neural.py count FOLDER      # their iterations, beside the published ones
    python benchmarks/neural.py time FOLDER       # their times, on an idle machine
    python benchmarks/neural.py compare FOLDER    # the paper's comparisons, with its network

`count` and `time` exit with 1 if a goal is missed.
"""

import argparse
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy.sparse.linalg import splu

from pcgbandit_server.sparse.neural import evaluation
from pcgbandit_server.sparse.neural.model import Model, NonlinearRecipe, Recipe
from pcgbandit_server.sparse.neural.problems import systems

GRIDS = (32, 64, 128)
VARIANTS = {
    "Poisson": {},
    "Diffusion": {"problem": "diffusion"},
    "Contrast": {"problem": "contrast"},
    "Poisson-L2": {"loss": "l2"},
    "Poisson-random": {"residuals": "random"},
    "Contrast-L2": {"problem": "contrast", "loss": "l2"},
    "Contrast-random": {"problem": "contrast", "residuals": "random"},
}
# The published iterations to 1e-3, 1e-6 and 1e-12, by variant, training grid and test grid.
GOALS = {
    ("Poisson", 32, 32): (4, 9, 20),
    ("Poisson", 64, 64): (5, 14, 31),
    ("Poisson", 128, 128): (6, 20, 48),
    ("Diffusion", 32, 32): (4, 9, 31),
    ("Diffusion", 64, 64): (5, 14, 36),
    ("Diffusion", 128, 128): (5, 19, 47),
    ("Poisson", 32, 64): (9, 18, 39),
    ("Poisson", 64, 128): (12, 29, 68),
    ("Poisson", 128, 256): (26, 67, 150),
}
# The paper's comparisons that its network can be trained for in minutes, with the same keys.
COMPARISONS = {
    ("Poisson", 32, 32): GOALS["Poisson", 32, 32],
    ("Poisson-L2", 32, 32): (5, 15, 34),
    ("Poisson-random", 32, 32): (4, 10, 21),
    ("Diffusion", 32, 32): GOALS["Diffusion", 32, 32],
    ("Poisson", 32, 64): GOALS["Poisson", 32, 64],
    ("Poisson", 64, 64): GOALS["Poisson", 64, 64],
    ("Poisson-L2", 64, 64): (7, 22, 53),
    ("Poisson-random", 64, 64): (5, 18, 67),
    ("Poisson", 64, 128): GOALS["Poisson", 64, 128],
}
COMPARED_ITERATIONS = 500  # Above what plain CG needs on the finest grid
TEST_SYSTEMS = 20
SLOW_SYSTEMS = 3  # For baselines that take tens of iterations or more
FAST = (Recipe.NAME, "fast Poisson", "scaled fast Poisson")


def score(folder, variant, trained, grid, name=Recipe.NAME, count=TEST_SYSTEMS):
    model = Model.load(folder / f"{variant}-{trained}.npz")
    unseen = systems(model.recipe.problem, grid, count, 0, training=False)
    return evaluation.score(evaluation.methods(model, classical=True)[name], unseen)


def cell(counts):
    return " / ".join(f"{round(count, 1):g}" for count in counts)


def finished(path, recipe):
    """The model at `path`, after whatever training it still lacks."""
    if not path.exists() or Model.load(path).steps_done < recipe.steps:
        from pcgbandit_server.sparse.neural import training

        began = time.process_time()
        training.train(recipe, path, resume=path.exists())
        print(f"{path.name}: {time.process_time() - began:.1f} s of CPU", flush=True)
    return Model.load(path)


def train(folder):
    for grid in GRIDS:
        for variant, options in VARIANTS.items():
            finished(folder / f"{variant}-{grid}.npz", Recipe(grid=grid, **options))
    return True


def notay_loss(model, system):
    """The mean of `|B(r) - e|_A / |e|_A` over the residuals of the model's own solve to 1e-6."""
    matrix = system.matrix / np.exp(np.log(system.matrix.diagonal()).mean())  # As in training
    apply, exact, losses = model.preconditioner(matrix), splu(matrix.tocsc()).solve, []

    def measured(residual):
        output, error = apply(residual), exact(residual)
        miss = output - error
        losses.append(np.sqrt((miss @ (matrix @ miss)) / (error @ residual)))
        return output

    evaluation.run(evaluation.Method(lambda _: measured), system, 1e-6, COMPARED_ITERATIONS)
    return np.mean(losses)


def compare(folder, seed, finest):
    """The nonlinear network has no goal: it is far smaller than the paper's, and trained less."""
    print("| Problem | Trained on | Tested on | Mean | Best | Worst | CG | Published | Loss |")
    for (variant, trained, grid), published in COMPARISONS.items():
        if grid > finest:
            continue
        recipe = NonlinearRecipe(grid=trained, seed=seed, **VARIANTS[variant])
        model = finished(folder / f"nonlinear-{variant}-{trained}-seed{seed}.npz", recipe)
        methods = evaluation.methods(model)
        unseen = list(systems(recipe.problem, grid, TEST_SYSTEMS, 0, training=False))
        ours, plain = (
            np.array([evaluation.iterations(method, each, COMPARED_ITERATIONS) for each in unseen])
            for method in (methods[recipe.NAME], methods["CG"])
        )
        cells = [*map(cell, (ours.mean(0), ours.min(0), ours.max(0), plain.mean(0), published))]
        cells.append(f"{notay_loss(model, unseen[0]):.2f}")
        print(f"| {variant} | {trained} | {grid} |", " | ".join(cells), "|", flush=True)
    return True


def count(folder):
    met = True
    print("| Problem | Trained on | Tested on | Mean | Worst | Published |")
    for key, goal in GOALS.items():
        ours = score(folder, *key)
        met &= all(worst <= limit for worst, limit in zip(ours.worst, goal, strict=True))
        print("|", " | ".join(map(str, [*key, *map(cell, (ours.mean, ours.worst, goal))])), "|")
    names = evaluation.methods(Model.untrained(Recipe()), classical=True)
    for variant in VARIANTS:
        for name in [Recipe.NAME] if "-" in variant else names:
            sample = TEST_SYSTEMS if name in FAST else SLOW_SYSTEMS
            cells = [cell(score(folder, variant, n, n, name, sample).mean) for n in GRIDS]
            print(f"| {variant} | {name} |", " | ".join(cells), "|", flush=True)
    return met


def timing(folder):
    met = True
    print("| Problem | Grid |", " | ".join([*FAST, "CG"]), "| Variant / CG |  (ms to 1e-6)")
    for variant in ("Poisson", "Diffusion", "Contrast"):
        for grid in (128, 256):
            seconds = [score(folder, variant, 128, grid, name, 5).seconds for name in (*FAST, "CG")]
            ratio = seconds[0] / seconds[-1]
            met &= ratio <= 0.5 or variant == "Contrast"
            cells = " | ".join(f"{1e3 * value:.1f}" for value in seconds)
            print(f"| {variant} | {grid} | {cells} | {ratio:.2f} |", flush=True)
    return met


if __name__ == "__main__":
    stages = {"train": train, "count": count, "time": timing, "compare": compare}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", choices=stages)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="of the training, for `compare`")
    parser.add_argument("--finest", type=int, default=max(GRIDS), help="grid that `compare` tests")
    arguments = parser.parse_args()
    stages["compare"] = partial(compare, seed=arguments.seed, finest=arguments.finest)
    sys.exit(not stages[arguments.stage](arguments.folder))
