"""The tables of docs/neural.md.

    python benchmarks/neural.py train FOLDER    # models that FOLDER lacks
    python benchmarks/neural.py count FOLDER    # iterations, beside the published ones
    python benchmarks/neural.py time FOLDER     # on an idle machine

`count` and `time` exit with 1 if a goal is missed.
"""

import argparse
import sys
import time
from pathlib import Path

from pcgbandit_server.sparse.neural import evaluation
from pcgbandit_server.sparse.neural.model import Model, Recipe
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
TEST_SYSTEMS = 20
SLOW_SYSTEMS = 3  # For baselines that take tens of iterations or more
FAST = ("FCG-NO", "fast Poisson", "scaled fast Poisson")


def score(folder, variant, trained, grid, name="FCG-NO", count=TEST_SYSTEMS):
    model = Model.load(folder / f"{variant}-{trained}.npz")
    unseen = systems(model.recipe.problem, grid, count, 0, training=False)
    return evaluation.score(evaluation.methods(model, classical=True)[name], unseen)


def cell(counts):
    return " / ".join(f"{round(count, 1):g}" for count in counts)


def train(folder):
    from pcgbandit_server.sparse.neural import training

    for grid in GRIDS:
        for variant, options in VARIANTS.items():
            path, recipe = folder / f"{variant}-{grid}.npz", Recipe(grid=grid, **options)
            if not path.exists() or Model.load(path).steps_done < recipe.steps:
                began = time.process_time()
                training.train(recipe, path, resume=path.exists())
                print(f"{path.name}: {time.process_time() - began:.1f} s of CPU", flush=True)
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
        for name in ["FCG-NO"] if "-" in variant else names:
            sample = TEST_SYSTEMS if name in FAST else SLOW_SYSTEMS
            cells = [cell(score(folder, variant, n, n, name, sample).mean) for n in GRIDS]
            print(f"| {variant} | {name} |", " | ".join(cells), "|", flush=True)
    return met


def timing(folder):
    met = True
    print("| Problem | Grid |", " | ".join([*FAST, "CG"]), "| FCG-NO / CG |  (ms to 1e-6)")
    for variant in ("Poisson", "Diffusion", "Contrast"):
        for grid in (128, 256):
            seconds = [score(folder, variant, 128, grid, name, 5).seconds for name in (*FAST, "CG")]
            ratio = seconds[0] / seconds[-1]
            met &= ratio <= 0.5 or variant == "Contrast"
            cells = " | ".join(f"{1e3 * value:.1f}" for value in seconds)
            print(f"| {variant} | {grid} | {cells} | {ratio:.2f} |", flush=True)
    return met


if __name__ == "__main__":
    stages = {"train": train, "count": count, "time": timing}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", choices=stages)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    sys.exit(not stages[arguments.stage](arguments.folder))
