"""How soon a new best arm leads, when a recorded run is altered halfway."""

from dataclasses import replace
from math import inf

from tests.support.simulated_plugin import replay
from tests.support.trace import Trace


def altered(trace: Trace, factors: dict[str, float]) -> Trace:
    """These arms' costs are multiplied in the second half."""
    half, solve = len(trace.asked) // 2, dict(trace.solve)
    for arm, factor in factors.items():
        solve[arm] = solve[arm][:half] + [[factor * x for x in step] for step in solve[arm][half:]]
    return replace(trace, solve=solve)


def second_half(trace: Trace, arm: str) -> float:
    """The arm's seconds there."""
    half = len(trace.asked) // 2
    return sum(map(sum, trace.solve[arm][half:] + trace.rebuild[arm][half:]))


def solves_to_lead(trace: Trace, seed: int, visible: bool) -> float:
    """The third-best arm becomes the best by about a third.

    Either all others slow down, which the leader's times show, or it alone speeds up.
    """
    half, leader = len(trace.asked) // 2, replay(trace, seed=seed).leading[len(trace.asked) // 2]
    rivals = sorted(trace.solve.keys() - {leader}, key=lambda arm: second_half(trace, arm))
    factor = 1.5 * second_half(trace, rivals[1]) / second_half(trace, leader)
    others = dict.fromkeys(trace.solve.keys() - {rivals[1]}, factor)
    changed = altered(trace, others if visible else {rivals[1]: 1 / factor})
    for step, arm in enumerate(replay(changed, seed=seed).leading[half:], half):
        if arm == rivals[1]:
            return sum(map(len, trace.asked[half:step]))
    return inf
