"""Traces from the real runs that `benchmarks.learning` keeps."""

from pathlib import Path

import numpy as np

from benchmarks.learning import SAMPLE, statistics_of
from pcgbandit_server.service.records import FIRST_SETUP, Status
from pcgbandit_server.service.store import read_runs
from pcgbandit_server.tuning.catalogue import ARMS, FAST_ARMS

from .trace import Trace

UNSEEN = 10.0  # times the built-in arm, for an arm that was neither pinned nor sampled


def load_trace(folder: Path) -> Trace:
    """The field that takes the most time. Runs are matched solve by solve.

    An arm whose run was cut off, or that was only sampled, goes on at its ratio to the built-in.
    """
    builtin = folder / f"{FAST_ARMS[0].name}.0"
    field, own = _busiest_field(builtin)
    base, _ = _solves(builtin, field)
    starts = np.flatnonzero(np.diff(base["step"])) + 1

    def by_step(values: np.ndarray) -> list[list]:
        return [part.tolist() for part in np.split(values, starts)]

    streams = np.unique(base["stream"], return_inverse=True)[1]
    columns = map(by_step, (streams, base["initial"], base["target"]))
    asked = [list(zip(*step, strict=True)) for step in zip(*columns, strict=True)]
    steps = read_runs(folder / "default.0")[0].solves["step"]
    statistics = {
        int(steps[min(solves, len(steps) - 1)] - steps[0]): item
        for solves, item in statistics_of(folder / "default.0").items()
    }
    trace = Trace(asked, {}, {}, {}, {0: next(iter(statistics.values()))} | statistics, own)

    sample, names = _solves(folder / SAMPLE, field) if (folder / SAMPLE).exists() else (base, {})
    sample = sample[: len(base)]
    for name in ARMS:
        pinned = (folder / f"{name}.0").exists()
        if pinned:
            solves = _solves(folder / f"{name}.0", field)[0][: len(base)]
            places = np.arange(len(solves))
        else:
            places = np.flatnonzero(sample["arm"] == names.get(name, -1))
            solves = sample[places]
        first = solves["flags"] & FIRST_SETUP > 0
        rebuilt = np.where(first, 0, solves["setup"])
        spent = np.maximum(solves["seconds"] - solves["overhead"] - solves["setup"], 0)
        working = (solves["status"] < Status.MEMORY).all() and base["solve"][places].sum() > 0
        ratio = (spent + rebuilt).sum() / base["solve"][places].sum() if working else UNSEEN
        solve, rebuild = base["solve"] * ratio, np.zeros(len(base))
        if pinned and working:
            solve[places], rebuild[places] = spent, rebuilt
        trace.solve[name], trace.rebuild[name] = by_step(solve), by_step(rebuild)
        trace.build[name] = float(solves["setup"][first].sum())
    return trace


def _busiest_field(run: Path) -> tuple[tuple[str, str], str]:
    (stored,) = read_runs(run)
    streams = [stream for event in stored.events for stream in event.get("streams", ())]
    seconds = np.bincount(stored.solves["stream"], stored.solves["seconds"])
    busiest = next(stream for stream in streams if stream["id"] == seconds.argmax())
    return (busiest["region"], busiest["field"]), busiest["own"]


def _solves(run: Path, field: tuple[str, str]) -> tuple[np.ndarray, dict[str, int]]:
    """A field's records, and the arms' ids by name."""
    (stored,) = read_runs(run)
    streams = [stream for event in stored.events for stream in event.get("streams", ())]
    ids = [stream["id"] for stream in streams if (stream["region"], stream["field"]) == field]
    arms = {arm["name"]: arm["id"] for event in stored.events for arm in event.get("arms", ())}
    return stored.solves[np.isin(stored.solves["stream"], ids)], arms
