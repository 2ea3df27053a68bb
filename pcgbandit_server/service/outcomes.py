"""Sums a report's solve records into the steps that the learners observe."""

from collections import Counter, defaultdict
from itertools import pairwise
from typing import Any

from ..store.records import (
    COPIED_SETUP,
    FIRST_SETUP,
    HISTORY_FILLING,
    RECORD,
    SAME_MATRIX,
    TOPOLOGY_SETUP,
    Record,
    Status,
)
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
    steps, found = _steps(records, tuners, arms), []
    for tuner in stretches | steps:
        its = [outcome for _, outcome in steps.get(tuner, [])]
        if tuner in stretches:  # it belongs where most steps were left out
            numbers = [tuner.step, *(step for step, _ in steps.get(tuner, []))]
            gaps = [later - earlier for earlier, later in pairwise(numbers)] or [0]
            its.insert(gaps.index(max(gaps)), stretches[tuner])
        found += [(tuner, outcome) for outcome in its]
    for stream, step in {record.stream: record.step for record in records}.items():
        tuners[stream].step = max(tuners[stream].step, step)
    spanned = len({record.step for record in records})
    spanned += max((outcome.steps for outcome in stretches.values()), default=0)
    return found, {record.stream for record in records}, spanned


def _stretches(
    sums: list[dict[str, Any]], tuners: dict[int, Tuner], arms: dict[int, str]
) -> dict[Tuner, Outcome]:
    found: dict[Tuner, Outcome] = {}
    for item in sums:
        tuner, arm = tuners[item["stream"]], arms[item["arm"]]
        known = found.get(tuner) or Outcome(arm, 0, 0.0, 0.0, 0.0, 0.0)
        setup, seconds = known.setup + item["setup"], known.seconds + item["seconds"]
        steps = max(known.steps, item["steps"])
        found[tuner] = Outcome(arm, 0, 0.0, max(seconds - setup, 0), setup, seconds, steps=steps)
    return found


def _steps(
    records: list[Record], tuners: dict[int, Tuner], arms: dict[int, str]
) -> dict[Tuner, list[tuple[int, Outcome]]]:
    sums: dict[tuple[Tuner, int, int, int], list] = defaultdict(lambda: [0] * 9)
    for record in records:
        tuner, status = tuners[record.stream], record.status
        if tuner.undecided:
            tuner.begin(arms[record.arm])
        if status == _EMPTY:
            continue
        solve, seconds, flags = record.solve, record.seconds, record.flags
        if tuner.deterministic or not status:  # only a rescue is timed by the clock
            seconds = record.setup + solve * (FINISHING if status else 1)
        if status:
            solve = projected_cost(solve, record.initial, record.reached, record.target)
            solve = max(solve, seconds - record.setup)
            # Where no other solver got much further than a stalled leader, it is not to blame.
            if status != Status.STALLED or record.ticket or record.final < 0.5 * record.reached:
                flags |= _FAILED | (_UNUSABLE if status >= Status.MEMORY else 0)
            # A leader that sits out after failures costs a rescue, which only the clock shows.
            if tuner.deterministic and not (record.ticket or record.iterations or record.setup):
                flags |= _UNUSABLE
        total = sums[tuner, record.step, record.ticket, record.arm]
        total[0] += work_asked(record.initial, record.target)
        total[1] += solve
        total[2] += record.setup
        total[3] += seconds
        total[4] += flags & FIRST_SETUP and record.setup
        total[5] += 1
        total[6] += record.iterations * (solve / record.solve if status and record.solve else 1)
        total[7] += not flags & SAME_MATRIX
        total[8] |= flags

    found, parts = defaultdict(list), Counter(key[:2] for key in sums)
    for (tuner, step, ticket, arm), total in sums.items():
        *costs, build, solves, iterations, matrices, flags = total
        outcome = Outcome(arms[arm], ticket, *costs)._replace(
            failed=bool(flags & _FAILED),
            unusable=bool(flags & _UNUSABLE),
            warming=bool(flags & HISTORY_FILLING),
            build=build,
            copied=bool(flags & COPIED_SETUP),
            remeshed=bool(flags & TOPOLOGY_SETUP),
            solves=solves,
            matrices=matrices,
            iterations=iterations,
        )
        if parts[tuner, step] > 1 and not outcome.failed:
            # Arms shared this step, and a part of a step cannot be compared with whole ones.
            outcome = (
                outcome._replace(warming=True) if ticket else outcome._replace(work=0, steps=0)
            )
        found[tuner].append((step, outcome))
    return found
