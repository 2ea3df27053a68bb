"""The default learner's constants. benchmarks/replay measures what each is worth."""

from typing import NamedTuple


class Settings(NamedTuple):
    """Costs are compared as logarithms, so 0.1 is about 10 %."""

    # Exploring may waste `credit` steps, then `share + boost / sqrt(step)` of the solve time.
    credit: float = 3.0
    share: float = 0.008
    boost: float = 0.2
    loan: float = 0.7  # steps of debt for each time that a trial should repay its price
    fee: float = 2.5e-3  # seconds that the report of a round of trials costs
    trial_fee: float = 2e-4  # and each trial in it
    horizon: int = 150  # steps that a run is assumed to go on for, at least

    block: int = 4  # measured steps in a trial
    reach: float = 0.04  # the share of the run so far over which the leader's rate is steady
    cap: float = 3.0  # times the leader's seconds
    cautious_cap: float = 1.6  # while the leader is the user's own solver

    loss_range: float = 1.3  # the log cost that Tsallis-INF sees as a loss of 1
    memory: int = 300  # steps
    dismissal: float = 0.5  # an arm this far behind the leader is no longer drawn
    margin: float = 0.015  # by which an arm must beat the leader to replace it
    rare_margin: float = 0.06  # more, where steps are so cheap that a mistake would stand for long
    proof: float = 0.5  # and by this share of the doubt about it
    switch_proof: float = 2.0  # the same with another set-up, whose ageing a trial cannot see
    drift: float = 0.06  # how far an estimate ages while the run grows e times longer
    surprise: float = 0.25  # a rise in the leader's cost that makes estimates stale
