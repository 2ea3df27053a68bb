"""The default learner's constants. docs/learner.md has the equations that they belong to."""

from typing import NamedTuple


class Settings(NamedTuple):
    """Costs are compared as logarithms, so 0.1 is about 10 %. benchmarks/replay tries others."""

    # The prior. Standard deviations of what the operation counts miss about:
    machine_spread: float = 0.3  # all arms alike, and one step that is not typical
    hardness_spread: float = 0.5  # all iterative arms alike, since some matrices are hard for all
    family_spread: float = 0.45  # a family, such as the multigrids
    setting_spread: float = 0.03  # one setting, and one measurement however long
    history_gain: float = 0.8  # the share of the iterations left after a projected first guess
    slack: float = 3  # times the iterations of an exact factor, within which others may be too

    # Change
    memory: float = 800  # steps over which what was measured is forgotten
    recent: float = 20  # steps over which a flow drifts by its noise
    surprise: float = 2.0  # standard deviations, past which an error means a lasting change

    # Trials
    block: int = 2  # measured steps in one
    cap: float = 2.5  # times the leader's seconds, after which the leader finishes
    horizon: float = 3  # times its steps so far, for which a run is assumed to go on
    caution: float = 0.1  # the horizon's share of the run so far, while nothing has been gained
    delay: float = 0.3  # steps added to a price, since even a free trial holds up the next
    trial_fee: float = 4e-4  # seconds that the learner and its messages spend on one
    baseline: float = 0.02  # share of the run that timing the user's own solver is worth
    real_gain: float = 0.1  # the saving that a second bulky set-up must promise
    rounds: float = 200  # Tsallis-INF's `t`, which stays fixed so that it keeps following change
    proof: float = 0.4  # standard deviations by which a new leader must be ahead


DEFAULTS = Settings()
