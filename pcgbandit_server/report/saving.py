"""The time saved against the user's own solver: measured by `compare`, or else estimated."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from pcgbandit_server.errors import UserError
from pcgbandit_server.store.files import check_format, damaged
from pcgbandit_server.store.records import FIRST_SETUP, Status
from pcgbandit_server.store.runs import store_folder

from .results import Arm, Comparison, Saving, Stream

OWN, OURS = "own", "PCGBandit"
COMPARISON_FILE = "comparison.json"
# Trials that together got less far than this share of one solve say too little about a whole one.
_LEAST_PROGRESS = 0.05


def decades(records: np.ndarray, residual: str) -> np.ndarray:
    """Tenfold drops from the initial residual to the named one, not counting any overshoot."""
    tiny = np.finfo(np.float32).tiny
    end = np.maximum(np.maximum(records[residual], records["target"]), tiny)
    return np.log10(np.maximum(records["initial"], end)) - np.log10(end)


def recurring_setup(records: np.ndarray) -> np.ndarray:
    return np.where(records["flags"] & FIRST_SETUP, 0, records["setup"])


def is_own(arm: Arm, streams: list[Stream]) -> bool:
    """A stock arm such as DIC can be the user's own solver under another name."""
    name = "{}+{}".format(*map(arm.config.get, ["solver", "preconditioner"]))
    return arm.name == OWN or {stream.own for stream in streams} == {name}


def estimate_own_costs(records: np.ndarray, own: list[int]) -> tuple[np.ndarray, str] | None:
    """Seconds that the own solver would have spent on each solve, and what that rests on.

    `own` lists the arms that are that solver. Each solve is charged the trials' mean set-up, and
    their cost per decade for the decades that it needed. A stream without trials of its own
    borrows those of the bandit's other streams.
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


def read_comparison(case: Path) -> Comparison | None:
    path = store_folder(case) / COMPARISON_FILE
    if not path.exists():
        return None
    try:
        stored = json.loads(path.read_bytes())
        check_format(stored["format"], path)
        steps = {
            name: [_seconds(value) for value in stored["steps"][name]]
            for name in [OWN, OURS, *stored["steps"]]
        }
        fields = {
            (item["region"], item["field"]): (_seconds(item[OWN]), _seconds(item[OURS]))
            for item in stored.get("fields", [])
        }
        return Comparison(str(stored.get("case") or case.resolve().name), steps, fields)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise damaged(path, f"it is not what `pcgbandit compare` writes ({error!r})") from error


def _seconds(value: Any) -> float:
    if not 0 <= value < math.inf:
        raise ValueError(f"{value} is no duration")
    return float(value)
