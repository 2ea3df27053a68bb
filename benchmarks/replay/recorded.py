"""Traces from the real runs that `benchmarks.learning` keeps."""

from pathlib import Path

import numpy as np

from pcgbandit_server.store.records import FIRST_SETUP, Status
from pcgbandit_server.store.runs import read_runs
from pcgbandit_server.tuning.catalogue import ARMS
from pcgbandit_server.tuning.priors import Statistics
from tests.support.trace import Trace

UNSEEN = 10.0  # times the reference, for an arm that did not run or did not work


def load_trace(case: Path) -> Trace:
    """The field that takes the most time.

    An arm that dropped out of the race goes on at its ratio to the best of those that finished.
    """
    (run,) = read_runs(case)
    streams = {s["id"]: s for event in run.events for s in event.get("streams", ())}
    learning = [id for id, stream in streams.items() if stream["field"].endswith(":default0")]
    busiest = max(learning, key=np.bincount(run.solves["stream"], run.solves["seconds"]).item)
    region, field = streams[busiest]["region"], streams[busiest]["field"].rsplit(":", 1)[0]

    def records(contender: str) -> np.ndarray:
        wanted = (region, f"{field}:{contender}")
        ids = [
            id for id, stream in streams.items() if (stream["region"], stream["field"]) == wanted
        ]
        return run.solves[np.isin(run.solves["stream"], ids)]

    base, pinned = records("default0"), {name: records(name) for name in ARMS}
    finishers = [solves for solves in pinned.values() if len(solves) == len(base)]
    best = min(finishers, key=lambda solves: solves["seconds"].sum())
    reference, starts = best["solve"], np.flatnonzero(np.diff(base["step"])) + 1

    def by_step(values: np.ndarray) -> list[list]:
        return [part.tolist() for part in np.split(values, starts)]

    ids = np.unique(base["stream"], return_inverse=True)[1]
    columns = map(by_step, (ids, base["initial"], base["target"]))
    asked = [list(zip(*step, strict=True)) for step in zip(*columns, strict=True)]
    statistics = {
        int(np.searchsorted(base["time"][starts - 1], event["time"])): {
            key: item[key] for key in Statistics._fields
        }
        for event in run.events
        for item in event.get("statistics", ())
        if item["stream"] == busiest
    }
    built = np.searchsorted(starts, np.flatnonzero(best["flags"] & FIRST_SETUP), "right").tolist()
    own = streams[busiest]["own"]
    trace = Trace(asked, {}, {}, {}, statistics, own, frozenset(built[1:]))

    for name, solves in pinned.items():
        first = solves["flags"] & FIRST_SETUP > 0
        first &= first.cumsum() == 1
        rebuilt = np.where(first, 0, solves["setup"])
        spent = np.maximum(solves["seconds"] - solves["overhead"] - solves["setup"], 0)
        solve, rebuild = UNSEEN * reference, np.zeros(len(base))
        if len(solves) and (solves["status"] < Status.MEMORY).all():
            whole = reference + best["setup"] * bool(trace.remeshed)
            solve = whole * (spent + rebuilt).sum() / whole[: len(solves)].sum()
            solve[: len(solves)], rebuild[: len(solves)] = spent, rebuilt
        trace.solve[name], trace.rebuild[name] = by_step(solve), by_step(rebuild)
        trace.build[name] = float(solves["setup"][first].sum())
    return trace
