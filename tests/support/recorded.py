"""The traces of real runs that `benchmarks.replay.record` wrote.

A file's `table` has, by arm and solve, the CPU milliseconds of solving, of set-up and of another
solver's rescue, the iterations and the record's flags. They are NaN while a slow arm rested.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np

from pcgbandit_server.store.records import COPIED_SETUP, FIRST_SETUP

from .trace import Trace

TRACES = Path(__file__).with_name("traces")


def names(**wanted: bool) -> list[str]:
    """Those of the traces that are `hard` or `held_out` as asked."""
    files = sorted(TRACES.glob("*.npz"))
    return [f.stem for f in files if wanted.items() <= json.loads(str(np.load(f)["about"])).items()]


@cache
def load_trace(name: str) -> Trace:
    """An arm that rested goes on at its last ratio to the built-in arm, which never rests."""
    stored = np.load(TRACES / f"{name}.npz")
    about, table = json.loads(str(stored["about"])), stored["table"].astype(float)
    table[:3] /= 1e3
    step = np.unique(stored["step"], return_inverse=True)[1]
    starts = np.flatnonzero(np.diff(step)) + 1

    def by_step(values: np.ndarray) -> list[list]:
        return [part.tolist() for part in np.split(values, starts)]

    columns = map(by_step, (stored["stream"], *10 ** stored["residuals"].astype(float)))
    asked = [list(zip(*solves, strict=True)) for solves in zip(*columns, strict=True)]
    builtin = table[:, about["arms"].index("amg-history")]
    built = np.flatnonzero(builtin[4].astype(int) & FIRST_SETUP)
    statistics = {int(at): item for at, item in about["statistics"].items()}
    trace = Trace(asked, {}, {}, {}, statistics, about["own"], frozenset(step[built].tolist()))
    if len(built) < 2 or step[built[1]] > step[built[0]] + 1:  # the first mesh was no change
        trace.remeshed -= {step[built[0]]}
    trace.copies = bool((builtin[4].astype(int) & COPIED_SETUP).sum() > 2 * len(built))

    for index, arm in enumerate(about["arms"]):
        its = table[:, index]
        first = np.flatnonzero(np.nan_to_num(its[4]).astype(int) & FIRST_SETUP)[:1]
        trace.build[arm] = float(its[1, first].sum())
        if trace.remeshed:
            trace.build[arm] *= step[first].sum() not in trace.remeshed
        its[1, first] -= trace.build[arm]
        edges = [0, *np.flatnonzero(np.diff(np.isnan(its[0]))) + 1, len(step), len(step)]
        for start, end, wakes in zip(edges[::2], edges[1::2], edges[2::2], strict=False):
            played = np.arange(start, end)
            played = played[step[played] > step[start]] if step[end - 1] > step[start] else played
            for row, like in enumerate((0, 1 if trace.remeshed else 0, 0, 3)):
                ratio = its[row, played].sum() / max(builtin[like, played].sum(), 1e-9)
                its[row, end:wakes] = ratio * builtin[like, end:wakes]
        trace.solve[arm], trace.rebuild[arm], trace.rescue[arm] = map(by_step, its[:3])
        trace.iterations[arm] = by_step(np.round(its[3]).astype(int))
    return trace
