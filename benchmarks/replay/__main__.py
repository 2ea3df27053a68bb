"""Compares learners on the recorded traces, over several seeds.

    python -m benchmarks.replay [CASE ...] [--seeds 5] [--plain] [--plot regret.png] [--set cap=3]
    python -m benchmarks.replay --changes

Each figure is the mean solve time over that of the best single arm in hindsight. `--set` adds the
default learner with those settings changed, and may be given several times.
"""

import argparse
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
from matplotlib.figure import Figure

from pcgbandit_server.bandits.algorithms import ALGORITHMS
from pcgbandit_server.tuning.catalogue import FAST_ARMS
from pcgbandit_server.tuning.settings import Settings
from tests.support.changes import solves_to_lead
from tests.support.recorded import load_trace, names
from tests.support.simulated_plugin import replay
from tests.support.trace import Trace

PLAIN = {name: {"banditAlgorithm": name} for name in ALGORITHMS} | {
    "TsallisINF, IW": {"lossEstimator": "IW"},
    "arms paper": {"arms": "paper"},
}


def costs(trace: Trace, controls: dict, changes: dict, seeds: int) -> np.ndarray:
    """Cumulative seconds by step."""
    with patch("pcgbandit_server.service.tuner.DEFAULTS", Settings(**changes)):
        runs = [replay(trace, controls, seed).costs for seed in range(seeds)]
    return np.cumsum(runs, axis=1).mean(0)


def pinned(trace: Trace, arm: str) -> np.ndarray:
    """Cumulative seconds by step."""
    return trace.build[arm] + np.cumsum(trace.costs(arm))


def plot(curves: dict[str, dict[str, np.ndarray]], path: Path) -> None:
    """One panel for each case."""
    figure = Figure(figsize=(11, 2.8 * -(-len(curves) // 3) + 0.8), layout="constrained")
    for place, (case, regrets) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(-(-len(curves) // 3), 3, place, title=case, xlabel="time step")
        for index, (name, regret) in enumerate(regrets.items()):
            style = {"color": "black", "linewidth": 2} if name == "default" else {"linewidth": 1}
            axes.plot(100 * regret, label=name, linestyle="--" if index > 9 else "-", **style)
        axes.set_yscale("symlog", linthresh=10)
        axes.set_ylabel("regret, % of the best arm's run" if place % 3 == 1 else "")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=6)
    figure.savefig(path, dpi=90)


def print_changes(cases: list[str], seeds: range) -> None:
    print("| Case | The other arms slow down | The rival alone speeds up |\n|---|---|---|")
    every: list[list[float]] = [[], []]
    for case in cases:
        waits = [[solves_to_lead(load_trace(case), s, seen) for s in seeds] for seen in (1, 0)]
        every = [old + new for old, new in zip(every, waits, strict=True)]
        print(f"| {case} |", *(f"{median(its):,.0f} |" for its in waits), flush=True)
    print("| All |", *(f"{median(its):,.0f} |" for its in every))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help="default: all, or the ordinary ones for --changes")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--plot", type=Path, help="write the regret curves to this image")
    parser.add_argument("--set", nargs="+", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--plain", action="store_true", help="add the plain learners")
    parser.add_argument("--changes", action="store_true", help="change the best arm instead")
    options = parser.parse_args()
    if options.changes:
        return print_changes(options.cases or names(hard=False), range(options.seeds))

    learners = {"default": ({}, {})}
    for words in options.set:
        pairs = (word.split("=") for word in words)
        learners[" ".join(words)] = {}, {k: type(getattr(Settings(), k))(v) for k, v in pairs}
    if options.plain:
        learners |= {name: (controls, {}) for name, controls in PLAIN.items()}

    print("| Case | Best arm | Built-in |", " | ".join(learners), "|")
    print("|---" * (len(learners) + 3) + "|")
    curves = {}
    for case in options.cases or names(hard=False) + names(hard=True):
        trace = load_trace(case)
        best, means = pinned(trace, trace.best()), {"built-in": pinned(trace, FAST_ARMS[0].name)}
        means |= {name: costs(trace, *how, options.seeds) for name, how in learners.items()}
        curves[case] = {name: (mean - best) / best[-1] for name, mean in means.items()}
        ratios = (f"{1 + curve[-1]:.3f} |" for curve in curves[case].values())
        print(f"| {case} | `{trace.best()}` |", *ratios, flush=True)
    if options.plot:
        plot(curves, options.plot)


main()
