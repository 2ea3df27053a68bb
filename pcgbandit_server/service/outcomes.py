"""Sums a report's solve records into the steps that the learners observe."""

from collections import Counter
from typing import Any

from ..store.records import FIRST_SETUP, HISTORY_FILLING, RECORD, Record, Status
from ..tuning.learner import Outcome, projected_cost, work_asked
from .tuner import Tuner

FINISHING = 1.4  # what a failed solve is taken to cost in all, when the clock may not be read

_FAILED, _UNUSABLE = 256, 512  # beside a record's own flags
_EMPTY = int(Status.EMPTY)

Found = list[tuple[Tuner, Outcome]]


def outcomes(
    report: dict[str, Any], tuners: dict[int, Tuner], arms: dict[int, str]
) -> tuple[Found, set[int], int]:
    """Each bandit's steps in order, the streams that solved lately, and the time steps spanned.

    Raises KeyError for an undeclared stream or arm.
    """
    records = list(map(Record._make, RECORD.iter_unpack(report.get("solves", b""))))
    stretches = _stretches(report.get("earlier", []), tuners, arms)
    steps = len({record.step for record in records})
    steps += max((outcome.steps for _, outcome in stretches), default=0)
    return stretches + _steps(records, tuners, arms), {record.stream for record in records}, steps


def _stretches(sums: list[dict[str, Any]], tuners: dict[int, Tuner], arms: dict[int, str]) -> Found:
    """One outcome for each bandit."""
    found: dict[Tuner, Outcome] = {}
    for item in sums:
        tuner, arm = tuners[item["stream"]], arms[item["arm"]]
        known = found.get(tuner) or Outcome(arm, 0, 0.0, 0.0, 0.0, 0.0)
        setup, seconds = known.setup + item["setup"], known.seconds + item["seconds"]
        steps = max(known.steps, item["steps"])
        found[tuner] = Outcome(arm, 0, 0.0, max(seconds - setup, 0), setup, seconds, steps=steps)
    return list(found.items())


def _steps(records: list[Record], tuners: dict[int, Tuner], arms: dict[int, str]) -> Found:
    sums: dict[tuple[Tuner, int, int, int], list] = {}
    for record in records:
        tuner, status = tuners[record.stream], record.status
        if status == _EMPTY:
            continue
        solve, seconds, flags = record.solve, record.seconds, record.flags
        if tuner.deterministic:
            seconds = record.setup + solve * (FINISHING if status else 1)
        if status:
            solve = projected_cost(solve, record.initial, record.reached, record.target)
            solve = max(solve, seconds - record.setup)
            # Where no other solver got much further than a stalled leader, it is not to blame.
            if status != Status.STALLED or record.ticket or record.final < 0.5 * record.reached:
                flags |= _FAILED | (_UNUSABLE if status >= Status.MEMORY else 0)
        total = sums.setdefault((tuner, record.step, record.ticket, record.arm), [0.0] * 4 + [0])
        total[0] += work_asked(record.initial, record.target)
        total[1] += solve
        total[2] += record.setup
        total[3] += seconds
        total[4] |= flags

    found, parts = [], Counter(key[:2] for key in sums)
    for (tuner, step, ticket, arm), (work, solve, setup, seconds, flags) in sums.items():
        marks = [flags & bit > 0 for bit in (_FAILED, _UNUSABLE, FIRST_SETUP, HISTORY_FILLING)]
        outcome = Outcome(arms[arm], ticket, work, solve, setup, seconds, *marks)
        if parts[tuner, step] > 1 and not outcome.failed:
            # Arms shared this step, and a part of a step cannot be compared with whole ones.
            outcome = (
                outcome._replace(warming=True) if ticket else outcome._replace(work=0, steps=0)
            )
        found.append((tuner, outcome))
    return found
