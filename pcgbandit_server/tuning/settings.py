"""The default learner's constants. benchmarks/replay measures what each is worth."""

from typing import NamedTuple


class Settings(NamedTuple):
    """Costs are compared as logarithms, so 0.1 is about 10 %."""

    # Exploring may waste `credit` steps, then `share + boost / sqrt(step)` of the solve time.
    credit: float = 2.0
    share: float = 0.012
    boost: float = 0.25
    loan: float = 0.45  # steps of debt for each time that a trial should repay its price
    fee: float = 5e-4  # seconds that planning and judging one trial cost
    horizon: int = 150  # steps that a run is assumed to go on for, at least

    block: int = 5  # measured steps in a trial
    after: int = 1  # the leader's steps after a trial that it is also compared with
    reach: float = 0.05  # the share of the run so far over which the leader's rate is steady
    cycle: float = 100.0  # more steps, for each share of the leader's time that its rebuilds take
    cap: float = 3.0  # times the leader's seconds
    cautious_cap: float = 1.6  # while the leader is the user's own solver

    loss_range: float = 1.3  # the log cost that Tsallis-INF sees as a loss of 1
    memory: int = 300  # steps
    dismissal: float = 0.5  # an arm this far behind the leader is no longer drawn
    certainty: float = 0.1  # an arm whose cost is more in doubt than this applies again
    margin: float = 0.02  # by which an arm must beat the leader to replace it
    proof: float = 0.5  # and by this share of the doubt about it
    drift: float = 0.08  # how far an estimate ages while the run grows e times longer
    surprise: float = 0.25  # a change in the leader's cost that makes estimates stale
    life: int = 200  # steps that a set-up is assumed to last, until rebuilds are seen
