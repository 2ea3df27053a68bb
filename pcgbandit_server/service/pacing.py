"""When a job is to report: by the time in its solves, against what a report costs."""

from collections import defaultdict
from collections.abc import Collection

from .outcomes import Found
from .tuner import Tuner

REPORT_FEE = 2e-3  # seconds on both sides, with caches that the solver has emptied
BANDIT_FEE, STREAM_FEE = 3e-4, 5e-5  # seconds that each adds to a report
# Reports come every so many steps, unless their share of the solve time would leave this range.
STEPS_APART, LEAST_SHARE, MOST_SHARE = 100, 0.003, 0.012
FIRST_SHARE = 0.1  # at the start, when most is to be learned
PLAIN_SPACING = 0.04  # seconds of solving: the plain learner learns from every step
LONGEST_PLAN = 500  # steps
LONGEST_INTERVAL = 10.0  # seconds by the clock
ALARM = 1.25  # times a step's recent cost


class Pacing:
    """Follows a job's solve time."""

    def __init__(self) -> None:
        self.solved = 0.0  # seconds
        self.count = 0  # time steps
        self.step = 0.0  # seconds of solves in a time step, under the present leaders
        self.parts: dict[Tuner, float] = {}  # of those

    def add(self, found: Found, steps: int) -> None:
        """Take in a report's outcomes, which span this many time steps."""
        self.solved += sum(outcome.seconds for _, outcome in found)
        self.count += steps
        self.follow(found, steps)

    def follow(self, found: Found, steps: int) -> None:
        """Reckon a time step's cost from those outcomes, for the present leaders."""
        by_tuner = defaultdict(list)
        for tuner, outcome in found:
            by_tuner[tuner].append(outcome)
        # Trials and first builds are dearer than the steps to come, and must not deafen the alarm.
        parts = {}
        for tuner, its in by_tuner.items():
            usual = [o for o in its if tuner.plain or o.arm == tuner.learner.leader]
            if played := sum(o.steps for o in usual):
                seconds = sum(max(o.seconds - o.build * (not o.remeshed), 0) for o in usual)
                parts[tuner] = seconds / played * sum(o.steps for o in its) / steps
            else:
                parts[tuner] = self.parts.get(tuner) or sum(o.seconds for o in its) / steps
        if parts:
            self.parts, self.step = parts, sum(parts.values())

    def steps(self, spacing: float) -> float:
        """The time steps in so many seconds of solving."""
        return spacing / max(self.step, 1e-6)

    def regular(self, tuners: Collection[Tuner]) -> float:
        """Seconds of solving between the reports that nothing calls for."""
        if any(tuner.plain for tuner in tuners):
            return min(FIRST_SHARE * self.solved, PLAIN_SPACING)
        fee = _fee(tuners)
        wanted = min(STEPS_APART, self.count / 4) * self.step
        later = min(max(wanted, fee / MOST_SHARE), fee / LEAST_SHARE)
        return min(max(4 * self.solved, fee / FIRST_SHARE), later)

    def ahead(self, tuners: Collection[Tuner]) -> int:
        """The steps that a plan must last for, if a reply is late."""
        steps = self.steps(self.regular(tuners)) if self.step else 0
        return 3 + 2 * int(min(steps, LONGEST_PLAN))

    def marks(self, tuners: Collection[Tuner]) -> dict[str, float]:
        """A reply's keys."""
        spacing = self.regular(tuners)
        marks = {"interval": LONGEST_INTERVAL, "spacing": min(spacing, 1e9)}
        return marks | ({"alarm": min(max(ALARM * self.step, 1e-6), 1e6)} if self.step else {})


def _fee(tuners: Collection[Tuner]) -> float:
    """Seconds that a report costs both sides."""
    return REPORT_FEE + sum(BANDIT_FEE + STREAM_FEE * len(t.streams) for t in tuners)
