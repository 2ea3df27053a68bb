"""One sequence of similar systems: its learner, and the core that holds its set-ups."""

from importlib import import_module
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from pcgbandit_server.errors import UserError
from pcgbandit_server.sparse import checks
from pcgbandit_server.sparse.arms import ARMS, GIVEN, Arm, Shape, Structure
from pcgbandit_server.sparse.libraries import Libraries
from pcgbandit_server.sparse.null_spaces import near_null_space
from pcgbandit_server.store.records import (
    FIRST_SETUP,
    HISTORY_FILLING,
    SAME_MATRIX,
    TOPOLOGY_SETUP,
    Status,
)
from pcgbandit_server.tuning.default_learner import DefaultLearner
from pcgbandit_server.tuning.learner import Block, Candidate, Outcome, projected_cost, work_asked
from pcgbandit_server.tuning.priors import candidates
from pcgbandit_server.tuning.settings import DEFAULTS
from pcgbandit_server.tuning.statistics import Statistics

SAFE = "jacobi"  # The last resort where there is no `lu`, whichever arms were chosen
# What the guesses miss about the complete factorisations is mostly the fill, which they share.
FILL_SPREAD, LIBRARY_SPREAD = 0.45, 0.2
# The first arm is the one that should be quickest for so many solves of so many decades.
FIRST_SOLVES, FIRST_DECADES = 10, 6
# A plan costs as much as hundreds of calls. So they are this share of the calls so far apart, up
# to a limit, unless a solve takes `ALARM` times as long as was usual.
CALM_SHARE, LONGEST_CALM, ALARM = 0.25, 500, 3
DETAILED = 3  # The last solves before a plan, which the learner is told of one by one


class Attempt(NamedTuple):
    """What one arm did for one solve, as the core returns it."""

    arm: int
    status: int
    flags: int
    iterations: int
    reached: float
    setup: float
    solve: float


class Result(NamedTuple):
    """A solve. `seconds` are the core's, by the clock, and `attempts` are plain tuples."""

    initial: float
    target: float
    residual: float
    seconds: float
    attempts: list[Any]


def _new_core() -> Any:
    try:
        return import_module("pcgbandit_server.sparse._core").Sequence()
    except ModuleNotFoundError:
        note = Path(__file__).with_name("_core.missing")
        cause = note.read_text(encoding="utf-8") if note.exists() else "It was never built."
        raise UserError(
            f"BanditSolver's compiled core is not installed. {cause}\n"
            "Install pcgbandit again, with pip's --force-reinstall and --no-cache-dir."
        ) from None


class Stream:
    """`saved` is an earlier `export`, which is taken in when the first matrix comes."""

    def __init__(
        self, name: str, number: int, arms: dict[str, Arm], seed: int | None, saved: Any = None
    ) -> None:
        self.name, self.number, self.seed, self.saved = name, number, seed, saved
        self.offered, self.arms = list(arms), arms | {SAFE: arms.get(SAFE, ARMS[SAFE])}
        self.names = list(self.arms)
        self.size = 0 if saved is None else int(saved["rows"])  # Of the first matrix
        self.structure = None if saved is None else Structure(saved.get("structure", 0))
        self.learner = DefaultLearner(map(Candidate, arms))
        self.shape: Shape | None = None
        self.rows = self.entries = 0  # Of the last matrix
        self.block = Block(0, "")
        self._rescuers: list[str] = []
        self._order: list[int] = []
        self._remeshed = False  # Whether the next set-up is forced by a new pattern
        self._calm, self._alarm = 0, inf  # Coming solves that need no plan, and their seconds
        self._untold: list[Any] = []  # The results under `block`
        self.cool()
        if saved is not None:
            self.learner.restore(saved["learner"])

    def cool(self) -> None:
        """Free the set-ups."""
        self.libraries, self._core = Libraries(self.arms), None
        self._layout: tuple[Any, ...] = ()
        self._vectors: object = None

    def __getstate__(self) -> dict[str, Any]:
        cold = {"libraries": Libraries(self.arms), "_core": None, "_layout": (), "_vectors": None}
        return self.__dict__ | cold

    def export(self) -> dict[str, Any]:
        if self.shape is None:
            return self.saved
        self._tell()
        learned = self.learner.export()
        return {"rows": self.size, "structure": int(self.shape.structure), "learner": learned}

    def suits(self, rows: int, structure: Structure | None) -> bool:
        alike = structure is None or self.structure in (None, structure)
        return alike and (not self.size or 0.5 < rows / self.size < 2)

    def take(self, matrix: sp.csr_array, vectors: Any, block_size: Any) -> Structure:
        """Hand the matrix to the core. Another structure than this stream's is for another."""
        is_complex = matrix.data.dtype.kind == "c"
        layout = len(matrix.indptr) - 1, is_complex, vectors is None, block_size
        if layout != self._layout or vectors is not self._vectors:
            self._lay_out(matrix, layout, vectors)
        core: Any = self._core
        libraries, real = self.libraries, checks.real_form(matrix) if is_complex else matrix
        libraries.matrix, libraries.arrays = matrix, (real.indptr, real.indices, real.data)
        try:
            found = core.take(*libraries.arrays)
        except TypeError:  # The arrays are not contiguous.
            found = None
        except ValueError:
            raise checks.InvalidSystem(checks.BAD_MATRIX) from None
        except IndexError:
            raise checks.InvalidSystem(checks.BAD_INDICES) from None
        if found is None:
            return self.take(checks.tidied(matrix), vectors, block_size)
        structure, renewed = Structure.INDEFINITE if is_complex else found[0], found[1]
        if renewed:
            libraries.built, self._remeshed = [None] * len(self.arms), self.shape is not None
        if self.shape is None and self.structure in (None, structure):
            self._meet(len(matrix.indptr) - 1, Structure(structure))
        self.rows, self.entries = layout[0], len(matrix.data)
        libraries.structure = structure
        return structure

    def _lay_out(self, matrix: sp.csr_array, layout: tuple[Any, ...], vectors: Any) -> None:
        _, is_complex, _, block_size = layout
        size, space = (1, None) if is_complex else near_null_space(matrix, vectors, block_size)
        core: Any = self._core
        if layout != self._layout:
            self.cool()
            core = _new_core()
            for name, arm in self.arms.items():
                if arm.build or name == GIVEN:
                    direct = arm.config["method"] in ("lu", "cholmod")
                    unweighted = is_complex or name == GIVEN
                    core.add_library(name in ("lu", "ilu"), unweighted, direct)
                elif name == "amg-aggregation" or (name.startswith("amg") and space is not None):
                    core.add_block_multigrid()
                else:
                    core.add_method(arm.config)
        if space is not None:
            core.set_near_null_space(size, space)
        self._core, self._layout, self._vectors, self.libraries.vectors = (
            core,
            layout,
            vectors,
            space,
        )

    def _meet(self, rows: int, structure: Structure) -> None:
        """The first matrix decides the guesses."""
        core: Any = self._core
        space = self.libraries.vectors
        shape = Shape(
            Statistics(*core.statistics()), structure, 0 if space is None else len(space.T)
        )
        able = [name for name in self.offered if structure <= self.arms[name].reach]
        arms = [self.arms[name].for_learner(name, shape) for name in able]
        if not arms:
            raise checks.InvalidSystem(
                f"A is {'asymmetric' if structure == Structure.ASYMMETRIC else 'not definite'}, "
                f"or complex, which none of the arms {', '.join(self.offered)} takes. Add 'lu'."
            )
        counts = {arm.name: self.arms[arm.name].counts(shape) for arm in arms}
        guesses = {
            name: (bool(c.obstacle), c.setup / FIRST_SOLVES + c.iteration * its)
            for name, c in counts.items()
            for its in [1 + c.per_decade * FIRST_DECADES * (0.3 if c.direct else 1)]
        }
        # The quick set-up would soon give way to the usual one, which would make two.
        ranked = sorted(guesses, key=lambda name: (name == "amg-plain", guesses[name]))
        multigrid = "amg-aggregation" if shape.vectors else "amg"
        self._rescuers = [
            name for name in (multigrid, "lu") if name in able and not counts[name].obstacle
        ]
        if "lu" not in self._rescuers:
            self._rescuers += ranked if structure == Structure.INDEFINITE else [SAFE]
        first = GIVEN if GIVEN in counts else ranked[0]
        offered = [
            each._replace(traits={**each.traits, each.family: LIBRARY_SPREAD, "fill": FILL_SPREAD})
            if each.direct
            else each
            for each in candidates(arms, shape.statistics, 1, "", DEFAULTS)
        ]
        self.learner = DefaultLearner(offered, self.seed, first)
        if self.saved is not None:
            self.learner.restore(self.saved["learner"])
        self.size, self.shape, self.structure = self.size or rows, shape, structure

    def solve(
        self, rhs: np.ndarray, x: np.ndarray, rtol: float, atol: float, limit: int, column: int
    ) -> Result:
        """Improve `x` with the learner's choice, and then with others until one converges."""
        if self._calm <= 0:
            self._choose()
        self._calm -= 1
        block, libraries, core = self.block, self.libraries, self._core
        assert core
        libraries.task, libraries.cause = (rhs, rtol, atol), None
        result = core.solve(
            *(rhs.view(float), x.view(float), rtol, atol, limit, self._order, bool(block.ticket)),
            *(
                block.cap or inf,
                block.setup_cap or inf,
                column,
                bool(libraries.callback),
                libraries,
            ),
        )
        if type(result) is str:
            raise checks.InvalidSystem(checks.BAD_RHS if result == "b" else checks.BAD_GUESS)
        attempts = result[4]
        if self._remeshed and attempts[0][2] & FIRST_SETUP:
            forced = Attempt(*attempts[0])
            attempts[0], self._calm = forced._replace(flags=forced.flags | TOPOLOGY_SETUP), 0
        self._remeshed = False
        if attempts[0][1] <= Status.EMPTY:
            self._untold.append(result)
            if attempts[0][6] > self._alarm:
                self._calm = 0
        elif not libraries.cause:
            self._tell_failure(Result(*result), limit)
        return result

    def _choose(self) -> None:
        learner, usual = self.learner, self._tell()
        self.block = block = learner.choose()
        patience = 1 if block.ticket else learner.patience()
        if patience > 1:
            patience = max(patience, min(int(CALM_SHARE * learner.steps), LONGEST_CALM))
        self._calm, self._alarm = patience, ALARM * usual or inf
        names = [block.arm] * bool(block.ticket) + [learner.leader]
        method = self.arms[learner.leader].config["method"]
        names += [name for name in self._rescuers if self.arms[name].config["method"] != method]
        self._order = [self.names.index(name) for name in names]

    def _tell(self) -> float:
        """Pass on the solves that converged. Returns the seconds of a long one."""
        untold, self._untold = self._untold, []
        if calm := [result[4][0] for result in untold[:-DETAILED]]:
            *_, setups, solves = map(sum, zip(*calm, strict=True))
            summary = Outcome(
                self.block.arm, 0, 0, solves, setups, solves + setups, steps=len(calm)
            )
            self.learner.observe(summary)
        for result in untold[-DETAILED:]:
            self._observe(Result(*result), Attempt(*result[4][0]), self.block.ticket, False)
        return max((result[4][0][6] for result in untold[-DETAILED:]), default=0)

    def _tell_failure(self, result: Result, limit: int) -> None:
        """To reach the caller's `maxiter` is no failure. An arm that took over counts as tried."""
        self._tell()
        self._calm = 0
        attempts = [Attempt(*attempt) for attempt in result.attempts]
        first, last, leader = attempts[0], attempts[-1], self.learner.leader
        # The leader's step comes last, since the learner judges a trial only after one.
        finisher = self.names[last.arm]
        if last.status == Status.CONVERGED and finisher != leader and finisher in self.offered:
            self._observe(result._replace(attempts=[last]), last, self.learner.tickets + 1, False)
        self._observe(
            result, first, self.block.ticket, len(attempts) > 1 or first.iterations < limit
        )

    def _observe(self, result: Result, attempt: Attempt, ticket: int, failed: bool) -> None:
        initial, target = (
            result.initial,
            result.target if failed else max(result.target, attempt.reached),
        )
        cost = attempt.solve
        outcome = Outcome(
            self.names[attempt.arm],
            ticket,
            work_asked(initial, target) * (attempt.status != Status.EMPTY),
            projected_cost(cost, initial, attempt.reached, target) if failed else cost,
            attempt.setup,
            sum(each[5] + each[6] for each in result.attempts),
            failed=failed,
            unusable=attempt.status >= Status.MEMORY,
            warming=bool(attempt.flags & HISTORY_FILLING),
            build=attempt.setup * bool(attempt.flags & FIRST_SETUP),
            remeshed=bool(attempt.flags & TOPOLOGY_SETUP),
            matrices=int(not attempt.flags & SAME_MATRIX),
            iterations=attempt.iterations,
        )
        self.learner.observe(outcome)
