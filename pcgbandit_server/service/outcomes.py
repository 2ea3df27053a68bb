"""Sums a report's solve records into the steps that the learners observe."""

import struct
from math import log10

from ..tuning.learner import FIXED_WORK, Outcome, projected_cost, work_asked
from .records import FIELDS, FIRST_SETUP, HISTORY_FILLING, Status
from .tuner import Tuner

_UNREAD = {"time", "probability", "iterations", "overhead", "component"}
_READ = struct.Struct(
    "<" + "".join(f"{struct.calcsize(c)}x" if name in _UNREAD else c for name, c in FIELDS)
)
_EMPTY = Status.EMPTY.value
_FAILED, _UNUSABLE = 256, 512  # beside a record's own flags
FINISHING = 1.4  # what a failed solve is taken to cost in all, when the clock may not be read


def outcomes(
    solves: bytes, tuners: dict[int, Tuner], arms: dict[int, str]
) -> tuple[list[tuple[Tuner, Outcome]], set[int], int]:
    """Each bandit's steps in order, the streams that solved, and the number of time steps.

    Raises KeyError for an undeclared stream or arm. This loop is most of the server's work on a
    small case, so it is written out flat.
    """
    sums: dict[tuple[Tuner, int, int, int], list] = {}
    active = set()
    for record in _READ.iter_unpack(solves):
        step, stream, arm, ticket, initial, target, reached, final = record[:8]
        setup, solve, seconds, status, flags = record[8:]
        active.add(stream)
        if status == _EMPTY:
            continue
        tuner = tuners[stream]
        if tuner.deterministic:
            seconds = setup + solve * (FINISHING if status else 1)
        if status:
            solve = max(projected_cost(solve, initial, reached, target), seconds - setup)
            if status >= Status.MEMORY:
                flags |= _FAILED | _UNUSABLE
            elif status != Status.STALLED or final < 0.5 * reached or ticket:
                # Otherwise nothing did better than the leader: the target is out of reach.
                flags |= _FAILED
        if 0 < target < initial < 1e16 * target:
            work = FIXED_WORK + log10(initial / target)
        else:
            work = work_asked(initial, target)
        total = sums.get(key := (tuner, step, ticket, arm))
        if total is None:
            sums[key] = [work, solve, setup, seconds, flags]
        else:
            total[0] += work
            total[1] += solve
            total[2] += setup
            total[3] += seconds
            total[4] |= flags

    found = []
    for (tuner, _, ticket, arm), (work, solve, setup, seconds, flags) in sums.items():
        outcome = Outcome(arms[arm], ticket, work, solve, setup, seconds)
        if flags:
            outcome = outcome._replace(
                failed=bool(flags & _FAILED),
                unusable=bool(flags & _UNUSABLE),
                first_setup=bool(flags & FIRST_SETUP),
                warming=bool(flags & HISTORY_FILLING),
            )
        found.append((tuner, outcome))
    return found, active, len({key[1] for key in sums})
