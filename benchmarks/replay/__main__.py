"""Compares learners on recorded costs, over many seeds.

    python -m benchmarks.replay FOLDER [--seeds 20] [--plot regret.png] [--set block=2 share=0.01]

FOLDER holds the runs of `benchmarks.learning`. Each figure is the mean over the seeds of the solve
time over that of the best single arm in hindsight. `--set` adds the default learner with those
settings changed, and may be given several times.
"""

import argparse
from functools import partial
from itertools import accumulate
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
from matplotlib.figure import Figure

from pcgbandit_server.bandits.algorithms import ALGORITHMS
from pcgbandit_server.tuning.budgeted import BudgetedLearner
from pcgbandit_server.tuning.catalogue import FAST_ARMS
from pcgbandit_server.tuning.settings import Settings
from tests.support.simulated_plugin import replay
from tests.support.trace import Trace

from .changes import solves_to_lead
from .recorded import load_trace

PLAIN = {name: {"banditAlgorithm": name} for name in ALGORITHMS} | {
    "TsallisINF, IW": {"lossEstimator": "IW"},
    "arms paper": {"arms": "paper"},
}


def costs(trace: Trace, controls: dict, changes: dict, seeds: int) -> np.ndarray:
    """Cumulative seconds, by seed and step."""
    learner = partial(BudgetedLearner, settings=Settings(**changes))
    with patch("pcgbandit_server.service.tuner.BudgetedLearner", learner):
        return np.cumsum([replay(trace, controls, seed).costs for seed in range(seeds)], axis=1)


def pinned(trace: Trace, arm: str) -> np.ndarray:
    """Cumulative seconds by step."""
    steps = zip(trace.solve[arm], trace.rebuild[arm], strict=True)
    return trace.build[arm] + np.array(list(accumulate(sum(a) + sum(b) for a, b in steps)))


def plot(curves: dict[str, dict[str, np.ndarray]], path: Path) -> None:
    """One panel for each case."""
    figure = Figure(figsize=(11, 2.8 * -(-len(curves) // 3) + 0.8), layout="constrained")
    for place, (case, regrets) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(-(-len(curves) // 3), 3, place, title=case, xlabel="time step")
        for index, (name, regret) in enumerate(regrets.items()):
            style = {"color": "black", "linewidth": 2} if name == "default" else {"linewidth": 1}
            axes.plot(100 * regret, label=name, linestyle="--" if index > 10 else "-", **style)
        axes.set_yscale("symlog", linthresh=10)
        axes.set_ylabel("regret, % of the best arm's run" if place % 3 == 1 else "")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=6)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", help="default: all in the folder")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--plot", type=Path, help="write the regret curves to this image")
    parser.add_argument("--set", nargs="+", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--no-plain", dest="plain", action="store_false")
    parser.add_argument(
        "--changes", action="store_true", help="change the best arm halfway instead"
    )
    options = parser.parse_args()
    cases = options.cases or sorted(path.name for path in options.folder.iterdir())
    if options.changes:
        print(
            "| Case | Solves until it leads: the others slow down | It speeds up |\n|---|---|---|"
        )
        for case in cases:
            trace, seeds = load_trace(options.folder / case), range(options.seeds)
            waits = [[solves_to_lead(trace, seed, way) for seed in seeds] for way in (True, False)]
            print(f"| {case} |", *(f"{median(w):.0f} (at most {max(w):.0f}) |" for w in waits))
        return

    learners = {"default": ({}, {})}
    for words in options.set:
        pairs = (word.split("=") for word in words)
        learners[" ".join(words)] = {}, {k: type(getattr(Settings(), k))(v) for k, v in pairs}
    if options.plain:
        learners |= {name: (controls, {}) for name, controls in PLAIN.items()}

    curves, best_arms = {}, []
    for case in cases:
        trace = load_trace(options.folder / case)
        best_arms.append(trace.best())
        best = pinned(trace, best_arms[-1])
        means = {name: costs(trace, *how, options.seeds).mean(0) for name, how in learners.items()}
        means["built-in arm alone"] = pinned(trace, FAST_ARMS[0].name)
        curves[case] = {name: (mean - best) / best[-1] for name, mean in means.items()}

    print("| Learner |", " | ".join(curves), "|")
    print("|---" * (len(curves) + 1) + "|")
    for name in means:
        print(f"| {name} |", " | ".join(f"{1 + c[name][-1]:.3f}" for c in curves.values()), "|")
    print("| The best arm |", " | ".join(best_arms), "|")
    if options.plot:
        plot(curves, options.plot)


main()
