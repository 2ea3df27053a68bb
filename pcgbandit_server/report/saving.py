"""The time saved against the user's own solver: measured by `compare`, or else estimated."""

import math

import numpy as np

from pcgbandit_server.store.records import FIRST_SETUP, Status

from .comparison import OURS, OWN, Comparison
from .results import ArmSummary, SampledSolves, Saving, StreamSummary

# Trials that together got less far than this share of one solve say too little about a whole one.
_LEAST_PROGRESS = 0.05
MODEL = "the learner's model of your own solver"


def decades(records: np.ndarray, residual: str) -> np.ndarray:
    """Tenfold drops from the initial residual to the named one, not counting any overshoot."""
    tiny = np.finfo(np.float32).tiny
    end = np.maximum(np.maximum(records[residual], records["target"]), tiny)
    return np.log10(np.maximum(records["initial"], end)) - np.log10(end)


def recurring_setup(records: np.ndarray) -> np.ndarray:
    return np.where(records["flags"] & FIRST_SETUP, 0, records["setup"])


def is_own(arm: ArmSummary, streams: list[StreamSummary]) -> bool:
    """A stock arm such as DIC can be the user's own solver under another name."""
    name = "{}+{}".format(*map(arm.config.get, ["solver", "preconditioner"]))
    return arm.name == OWN or {stream.own for stream in streams} == {name}


def within(arm: ArmSummary) -> float:
    """The factor of one standard deviation about the arm's estimated cost."""
    return math.exp(min(arm.deviation or 0, 20))


def estimate_own_costs(
    sample: SampledSolves, arms: list[ArmSummary], streams: list[StreamSummary], cpu_timed: bool
) -> tuple[np.ndarray, str] | None:
    """Seconds that the own solver would have spent on each solve, and what that rests on."""
    if any(stream.deterministic for stream in streams):
        return None
    own = [i for i, arm in enumerate(arms) if is_own(arm, streams)]
    records = _by_the_clock(sample.records) if cpu_timed else sample.records
    return _from_trials(records, own) or _from_model(records, arms, own)


def _by_the_clock(records: np.ndarray) -> np.ndarray:
    """With CPU times stretched as the run's were: a busy machine would slow the own solver too."""
    whole = records[records["status"] == Status.CONVERGED]
    records, worked = records.copy(), (whole["setup"] + whole["solve"]).sum(dtype=float)
    if worked:
        for name in ("setup", "solve"):
            records[name] *= (whole["seconds"] - whole["overhead"]).sum(dtype=float) / worked
    return records


def _from_model(
    records: np.ndarray, arms: list[ArmSummary], own: list[int]
) -> tuple[np.ndarray, str] | None:
    """Each finished solve is scaled by the ratio of the learner's costs for the two arms.

    Its first set-up is left out, as those costs leave it out. Other solves are charged the mean.
    """
    ours = np.array([arm.cost or math.nan for arm in arms])[records["arm"]]
    finished = (records["status"] == Status.CONVERGED) & np.isfinite(ours)
    arm = next((arms[i] for i in own if arms[i].cost), None)
    if arm is None or not finished.any():
        return None
    costs = (records["solve"] + recurring_setup(records)) * (arm.cost / ours)
    costs[~finished] = costs[finished].mean()
    empty = records["status"] == Status.EMPTY
    costs[empty] = (records["seconds"] - records["overhead"])[empty]
    return costs, MODEL + (f", within a factor of {within(arm):.1f}" if arm.deviation else "")


def _from_trials(records: np.ndarray, own: list[int]) -> tuple[np.ndarray, str] | None:
    """Each solve is charged the trials' mean set-up, and their cost for the decades that it needed.

    `own` lists the arms that are the own solver. A stream without trials of its own borrows those
    of the bandit's other streams.
    """
    played = np.isin(records["arm"], own)
    if not played.any():
        return None
    trials = records[played & (records["iterations"] > 0)]
    whole = played & (records["status"] == Status.CONVERGED)
    unknown = ~whole & (records["status"] != Status.EMPTY)
    needed = decades(records, "final")

    costs = (records["seconds"] - records["overhead"]).astype(float)
    streams = np.ascontiguousarray(records["stream"])
    for stream in np.flatnonzero(np.bincount(streams[unknown])):
        rows = unknown & (streams == stream)
        enough = max(_LEAST_PROGRESS * needed[rows].mean(), 1e-6)
        for sample in (trials[trials["stream"] == stream], trials):
            if (progress := decades(sample, "reached").sum()) >= enough:
                rate = sample["solve"].sum(dtype=float) / progress
                costs[rows] = recurring_setup(sample).mean() + rate * needed[rows]
                break
        else:
            return None
    short = int((trials["status"] != Status.CONVERGED).sum())
    basis = f"{len(trials):,} {'solve' if len(trials) == 1 else 'solves'} by your own solver"
    return costs, basis + (f", {short:,} cut short" if short else "")


def measured(comparison: Comparison, fields: set[tuple[str, str]] | None = None) -> Saving | None:
    """For these (region, field) pairs, if all were timed. By default, for the whole case."""
    if fields is None:
        own, ours = sum(comparison.steps[OWN]), sum(comparison.steps[OURS])
    elif fields and fields <= comparison.fields.keys():
        own, ours = np.sum([comparison.fields[field] for field in fields], axis=0).tolist()
    else:
        return None
    steps = len(comparison.steps[OURS])
    return Saving(own, ours, True, f"pcgbandit compare over {steps:,} step{'s' * (steps != 1)}")
