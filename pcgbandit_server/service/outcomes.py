"""Sums a report's solve records into the steps that the learners observe."""

from collections import Counter, defaultdict
from functools import reduce
from itertools import compress, pairwise
from operator import itemgetter, or_, sub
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

FINISHING = 1.4  # times what is known of a failed solve's seconds, so that its finisher is better

_FAILED, _UNUSABLE = 256, 512  # beside a record's own flags
_EMPTY = int(Status.EMPTY)
_STEP, _STREAM, _ARM, _TICKET = map(Record._fields.index, ("step", "stream", "arm", "ticket"))
_status = itemgetter(Record._fields.index("status"))

Found = list[tuple[Tuner, Outcome]]


def outcomes(
    report: dict[str, Any], tuners: dict[int, Tuner], arms: dict[int, str]
) -> tuple[Found, set[int], int]:
    """Each bandit's steps in order, the streams that solved lately, and the time steps spanned.

    Raises KeyError for an undeclared stream or arm.
    """
    records = list(RECORD.iter_unpack(report.get("solves", b"")))
    stretches = _stretches(report.get("earlier", []), tuners, arms)
    steps, found = _steps(records, tuners, arms), []
    for tuner in stretches | steps:
        its = [outcome for _, outcome in steps.get(tuner, [])]
        if tuner in stretches:  # it belongs where most steps were left out
            numbers = [tuner.step, *(step for step, _ in steps.get(tuner, []))]
            gaps = [later - earlier for earlier, later in pairwise(numbers)] or [0]
            its.insert(gaps.index(max(gaps)), stretches[tuner])
        found += [(tuner, outcome) for outcome in its]
    latest = dict(map(itemgetter(_STREAM, _STEP), records))
    for stream, step in latest.items():
        tuners[stream].step = max(tuners[stream].step, step)
    spanned = len(set(map(itemgetter(_STEP), records)))
    spanned += max((outcome.steps for outcome in stretches.values()), default=0)
    return found, set(latest), spanned


def _stretches(
    sums: list[dict[str, Any]], tuners: dict[int, Tuner], arms: dict[int, str]
) -> dict[Tuner, Outcome]:
    shared, found = defaultdict(list), {}
    for item in sums:
        shared[tuners[item["stream"]]].append((item["setup"], item["seconds"], item["steps"]))
        found[tuners[item["stream"]]] = arms[item["arm"]]
    return {tuner: _stretch(arm, *zip(*shared[tuner], strict=True)) for tuner, arm in found.items()}


def _stretch(arm: str, setups: tuple, seconds: tuple, steps: tuple) -> Outcome:
    setup, total = sum(setups), sum(seconds)
    return Outcome(arm, 0, 0.0, max(total - setup, 0), setup, total, steps=max(steps))


def _steps(
    records: list[tuple], tuners: dict[int, Tuner], arms: dict[int, str]
) -> dict[Tuner, list[tuple[int, Outcome]]]:
    groups: dict[tuple[Tuner, int, int, int], list[tuple]] = defaultdict(list)
    for record in records:  # there may be thousands, so all else is done by columns
        groups[tuners[record[_STREAM]], record[_STEP], record[_TICKET], record[_ARM]].append(record)
    for key, group in list(groups.items()):
        tuner = key[0]
        if tuner.undecided:
            tuner.begin(arms[key[-1]])
        if any(map(_status, group)):
            group[:] = [r for r in group if _status(r) != _EMPTY]
            group[:] = [_charged(Record._make(r), tuner) if _status(r) else r for r in group]
        if not group:
            del groups[key]

    found, parts = defaultdict(list), Counter(key[:2] for key in groups)
    for (tuner, step, ticket, arm), group in groups.items():
        outcome = _summed(group, arms[arm], ticket)
        if parts[tuner, step] > 1 and not outcome.failed:
            # Arms shared this step, and a part of a step cannot be compared with whole ones.
            outcome = (
                outcome._replace(warming=True) if ticket else outcome._replace(work=0, steps=0)
            )
        found[tuner].append((step, outcome))
    return found


def _charged(record: Record, tuner: Tuner) -> Record:
    """A failed arm pays for what it would have needed. `seconds` loses its set-up."""
    status, solve, flags = record.status, record.solve, record.flags
    spent = FINISHING * solve if tuner.deterministic else record.seconds - record.setup
    needed = max(projected_cost(solve, record.initial, record.reached, record.target), spent)
    if not (record.ticket or tuner.deterministic):  # a leader costs what its rescues take
        needed = FINISHING * spent
    # Where no other solver got much further than a stalled leader, it is not to blame.
    if status != Status.STALLED or record.ticket or record.final < 0.5 * record.reached:
        flags |= _FAILED | (_UNUSABLE if status >= Status.MEMORY else 0)
    # A leader that sits out after failures costs a rescue, which only the clock shows.
    if tuner.deterministic and not (record.ticket or record.iterations or record.setup):
        flags |= _UNUSABLE
    iterations = round(record.iterations * (needed / solve if solve else 1))
    return record._replace(solve=needed, seconds=spent, iterations=iterations, flags=flags)


def _summed(group: list[tuple], arm: str, ticket: int) -> Outcome:
    its: Any = Record._make(zip(*group, strict=True))
    solve, setup, kinds = sum(its.solve), sum(its.setup), set(its.flags)
    flags = reduce(or_, kinds)
    # Only a rescue is timed by the clock.
    spent = solve - sum(compress(map(sub, its.solve, its.seconds), its.status))
    builds = compress(its.setup, map(FIRST_SETUP.__and__, its.flags))
    return Outcome(
        arm,
        ticket,
        sum(map(work_asked, its.initial, its.target)),
        solve,
        setup,
        max(setup + spent, 0),
        failed=bool(flags & _FAILED),
        unusable=bool(flags & _UNUSABLE),
        warming=bool(flags & HISTORY_FILLING),
        build=sum(builds) if flags & FIRST_SETUP else 0,
        copied=bool(flags & COPIED_SETUP),
        remeshed=bool(flags & TOPOLOGY_SETUP),
        solves=len(group),
        matrices=sum(its.flags.count(kind) for kind in kinds if not kind & SAME_MATRIX),
        iterations=sum(its.iterations),
    )
