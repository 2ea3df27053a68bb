"""Sums a report's solve records into the steps that the learners observe."""

import struct
from bisect import bisect_left
from collections import Counter

from ..tuning.learner import Outcome, projected_cost, work_asked
from .records import FIELDS, FIRST_SETUP, HISTORY_FILLING, OFFSETS, RECORD, Record, Status
from .tuner import Tuner

DETAILED_STEPS = 4  # at the end of an uneventful stretch; the learner gets the rest as one sum
FINISHING = 1.4  # what a failed solve is taken to cost in all, when the clock may not be read

_FAILED, _UNUSABLE = 256, 512  # beside a record's own flags
_HARMLESS = bytes([Status.CONVERGED, Status.EMPTY])
_SUMMED = ("step", "stream", "arm", "setup", "solve", "seconds")
_BRIEF = struct.Struct(
    "<" + "".join(c if name in _SUMMED else f"{struct.calcsize(c)}x" for name, c in FIELDS)
)

Found = list[tuple[Tuner, Outcome]]


def outcomes(
    solves: bytes, tuners: dict[int, Tuner], arms: dict[int, str]
) -> tuple[Found, set[int], int]:
    """Each bandit's steps in order, the streams that solved lately, and the time steps spanned.

    Raises KeyError for an undeclared stream or arm.
    """
    if not solves:
        return [], set(), 0
    count = len(solves) // RECORD.size

    def step_of(index: int) -> int:
        return int(_BRIEF.unpack_from(solves, index * RECORD.size)[0])

    last = step_of(count - 1)
    head = solves[: RECORD.size * bisect_left(range(count), last - DETAILED_STEPS + 1, key=step_of)]
    if head and (any(tuner.deterministic for tuner in tuners.values()) or not _uneventful(head)):
        head = b""
    records = list(map(Record._make, RECORD.iter_unpack(solves[len(head) :])))
    found = _stretches(head, tuners, arms) + _steps(records, tuners, arms)
    return found, {record.stream for record in records}, max(last - step_of(0), 0) + 1


def _uneventful(solves: bytes) -> bool:
    """Whether the leaders played all of these solves, without a flag or a failure."""
    zeros = (*range(OFFSETS["ticket"], OFFSETS["ticket"] + 4), OFFSETS["flags"])
    if any(solves[offset :: RECORD.size].strip(b"\0") for offset in zeros):
        return False
    return not solves[OFFSETS["status"] :: RECORD.size].strip(_HARMLESS)


def _stretches(solves: bytes, tuners: dict[int, Tuner], arms: dict[int, str]) -> Found:
    """One outcome for each bandit. On a small case nearly every record passes through here."""
    sums: dict[tuple[Tuner, int], list] = {}
    for step, stream, arm, setup, solve, seconds in _BRIEF.iter_unpack(solves):
        total = sums.get(key := (tuners[stream], arm))
        if total is None:
            total = sums[key] = [0.0, 0.0, 0.0, 0, None]
        total[0] += solve
        total[1] += setup
        total[2] += seconds
        if step != total[4]:
            total[3] += 1
            total[4] = step
    return [
        (tuner, Outcome(arms[arm], 0, 0.0, solve, setup, seconds, steps=steps))
        for (tuner, arm), (solve, setup, seconds, steps, _) in sums.items()
    ]


def _steps(records: list[Record], tuners: dict[int, Tuner], arms: dict[int, str]) -> Found:
    sums: dict[tuple[Tuner, int, int, int], list] = {}
    for record in records:
        tuner, status = tuners[record.stream], record.status
        if status == Status.EMPTY:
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
