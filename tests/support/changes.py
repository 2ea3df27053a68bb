"""How soon a new best arm leads, when a recorded run is altered."""

from dataclasses import replace
from math import inf

from .simulated_plugin import replay
from .trace import Trace

BEFORE, AFTER = 1000, 3000  # solves


def lengthened(trace: Trace, steps: int) -> Trace:
    """Its second half is played backwards and forwards until it has so many steps."""
    whole = list(range(len(trace.asked)))
    half = whole[len(whole) // 2 :]
    order = (whole + (half[::-1] + half) * (steps // len(half)))[:steps]

    def again(by_arm: dict[str, list]) -> dict[str, list]:
        return {arm: [values[step] for step in order] for arm, values in by_arm.items()}

    tables = {
        key: again(getattr(trace, key)) for key in ("solve", "rebuild", "rescue", "iterations")
    }
    remeshed = frozenset(at for at, step in enumerate(order) if step in trace.remeshed)
    return replace(trace, asked=[trace.asked[step] for step in order], remeshed=remeshed, **tables)


def solves_to_lead(trace: Trace, seed: int, visible: bool) -> float:
    """The second of the leader's rivals becomes a third cheaper than the leader.

    Either all others slow down, which the leader's times show, or it alone speeds up.
    """
    per_step = sum(map(len, trace.asked)) / len(trace.asked)
    turn = int(BEFORE / per_step)
    trace = lengthened(trace, turn + int(AFTER / per_step))
    leader = replay(trace, seed=seed).leading[turn]
    later = {arm: sum(trace.costs(arm)[turn:]) for arm in trace.solve}
    rival = sorted(later.keys() - {leader}, key=later.__getitem__)[1]
    factor = 1.5 * later[rival] / later[leader]
    factors = dict.fromkeys(later.keys() - {rival}, factor) if visible else {rival: 1 / factor}
    for table in (trace.solve, trace.rebuild):
        for arm, factor in factors.items():
            table[arm][turn:] = [[factor * x for x in step] for step in table[arm][turn:]]
    leading = replay(trace, seed=seed).leading[turn:]
    return per_step * leading.index(rival) if rival in leading else inf
