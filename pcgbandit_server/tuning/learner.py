"""What a learner is told and what it answers. Nothing here knows OpenFOAM or the wire.

A learner counts in *steps*: a time step with all its solves, or one call of a solver.

    block = learner.choose()
    ...  # solve with block.arm, within block.cap
    learner.observe(Outcome(block.arm, block.ticket, work, solve, setup, seconds))
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from math import inf, log10
from typing import Any, NamedTuple

FIXED_WORK = 1.0  # a solve's fixed costs, in decades of residual
WORST_CHARGE = 20.0  # times its seconds, for an arm that got nowhere


class Candidate(NamedTuple):
    """An arm, and what is guessed about it before it is tried."""

    name: str
    cost: float = 1.0  # of a solve without its iterations, in any unit that all candidates share
    # Arms that share a trait are relatives. Each trait comes with how much it may matter, as a
    # standard deviation of the log cost: {"multigrid": 0.7, "3 sweeps": 0.1}.
    traits: Mapping[str, float] = {}
    setup: str = ""  # equal for arms that share a set-up
    setup_cost: float = 0.0  # of one build
    warmup: int = 0  # steps before the arm shows its worth
    iteration: float = 0.0  # the cost of one
    per_decade: float = 0.0  # iterations for a tenfold fall of the residual
    direct: bool = False  # it needs those only while the matrix changes
    reuse: bool | None = True  # whether a set-up outlives its matrix; None if none needs rebuilding
    family: str = ""  # an arm of the leader's family may take the lead without a trial
    obstacle: str = ""  # why it is not to be tried
    bulky: bool = False  # its set-up is a notable part of the process's memory


class Block(NamedTuple):
    """Play `arm` for `steps` steps. Ticket 0 is the leader, outside any trial."""

    ticket: int
    arm: str
    steps: int = 1
    probability: float = 1.0
    cap: float | None = None  # seconds for each unit of `work_asked`; then the leader finishes
    setup_cap: float | None = None  # seconds


class Outcome(NamedTuple):
    """What a step cost."""

    arm: str
    ticket: int
    work: float  # `work_asked`, summed over the step's solves
    solve: float  # the arm's seconds without set-up; `projected_cost` where it did not converge
    setup: float
    seconds: float  # all that the step took, with any other solver that finished it
    failed: bool = False  # another solver had to take over, which ends a block
    unusable: bool = False  # the arm cannot work on these matrices at all
    warming: bool = False  # the arm was still in its `warmup`
    build: float = 0.0  # the part of `setup` that was a first build on this mesh, not a rebuild
    copied: bool = False  # that was a copy of another field's set-up
    remeshed: bool = False  # that was forced by a new mesh
    solves: int = 1
    matrices: int = 1  # those of the solves that had a new one
    iterations: int = 1
    steps: int = 1  # an uneventful stretch under the leader may be one outcome, with no `work`


def work_asked(initial: float, target: float) -> float:
    """How hard a solve is: a fixed part, and the decades by which its residual must fall."""
    if initial <= target:
        return FIXED_WORK
    return FIXED_WORK + (log10(initial / target) if initial < 1e16 * target else 16.0)


def projected_cost(seconds: float, initial: float, reached: float, target: float) -> float:
    """What an arm that stopped at `reached` would have needed, at its rate of convergence."""
    asked = work_asked(initial, target) - FIXED_WORK
    done = work_asked(initial, reached) - FIXED_WORK if reached > 0 else 0.0
    return seconds * (min(max(asked / done, 1.0), WORST_CHARGE) if done > 0 else WORST_CHARGE)


class Learner(ABC):
    """Chooses arms for one sequence of similar systems."""

    leader: str  # the best arm so far
    left = inf  # the most steps that are still to come, if the caller knows

    def __init__(self) -> None:
        self.steps = 0
        self.tickets = 0
        self._playing: Block | None = None
        self._rest = 0

    @abstractmethod
    def plan(self, ahead: int = 1) -> list[Block]:
        """Blocks to play next, for a caller with none left that asks again in `ahead` steps."""

    @abstractmethod
    def _learn(self, outcome: Outcome) -> None: ...

    @abstractmethod
    def distribution(self) -> dict[str, float]:
        """The probability with which each arm is drawn for a step."""

    @abstractmethod
    def export(self) -> dict[str, Any]:
        """What was learned, as plain data for JSON or msgpack."""

    @abstractmethod
    def restore(self, state: Any, trusted: bool = True) -> None:
        """Take in an `export`, as a mere hint unless it comes from the same problem and machine.

        Raises ValueError if it is damaged.
        """

    @abstractmethod
    def set_context(self, context: float, candidates: Iterable[Candidate] | None = None) -> None:
        """Place the matrix in [0, 1], and revise the guesses if it has become of another kind."""

    def assessment(self) -> dict[str, tuple[float, float, str]]:
        """Each arm's estimated seconds a step, their log's deviation, and why it was not tried."""
        return {}

    def patience(self) -> int:
        """Steps that may pass before the next `plan`."""
        return 1

    def observe(self, outcome: Outcome) -> None:
        """Take in one step, in the order in which they were played."""
        self.steps += outcome.steps
        if outcome.failed:
            self._rest = 0
        self._learn(outcome)

    def choose(self) -> Block:
        """The next step's block, for a caller that observes each step before the next."""
        if self._rest <= 0 or self._playing is None:
            (self._playing,) = self.plan() or [Block(0, self.leader)]
            self._rest = self._playing.steps
        self._rest -= 1
        return self._playing

    def _ticket(self) -> int:
        self.tickets += 1
        return self.tickets
