"""One sequence of similar systems: its learner, its set-ups, and how a solve gets finished."""

import math
import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp

from pcgbandit_server.sparse import checks
from pcgbandit_server.sparse.arms import SAFE, Arm, Shape
from pcgbandit_server.sparse.fcg import norm
from pcgbandit_server.sparse.setups import Attempt, Setup, Task
from pcgbandit_server.tuning.default_learner import DefaultLearner
from pcgbandit_server.tuning.learner import Block, Candidate, Outcome, projected_cost, work_asked
from pcgbandit_server.tuning.settings import Settings

SETTINGS = Settings(report_fee=0.0, trial_fee=1e-4)


class Stream:
    """`saved` is an earlier `export`, which is taken in when the first matrix comes."""

    def __init__(
        self, name: str, number: int, arms: dict[str, Arm], seed: int | None, saved: Any = None
    ) -> None:
        self.name, self.number, self.arms, self.seed, self.saved = name, number, arms, seed, saved
        self.size = 0 if saved is None else int(saved["rows"])  # Of the first matrix
        self.learner = DefaultLearner(map(Candidate, arms))
        self.shape: Shape | None = None
        self.rows = 0  # Of the last matrix
        self.setups: dict[str, Setup] = {}
        self._block = Block(0, "")
        self._calm = 0  # Coming solves for which the learner need not be asked
        self._untold: list[tuple[Block, Attempt, float, float]] = []
        if saved is not None:
            self.learner.restore(saved["learner"])

    def export(self) -> dict[str, Any]:
        if self.shape is None:
            return self.saved
        self._tell()
        return {"rows": self.size, "learner": self.learner.export()}

    def suits(self, rows: int) -> bool:
        return not self.size or 0.5 < rows / self.size < 2

    def meet(self, matrix: sp.csr_array) -> None:
        """Take a matrix of a new size. The first one decides the guesses."""
        matrix = checks.as_matrix(matrix)
        checks.check_matrix(matrix)
        self.rows = matrix.shape[0]
        self.setups.clear()
        if self.shape:
            return
        self.size, self.shape = self.size or self.rows, Shape.of(matrix)
        guesses = {name: arm.guess(self.shape) for name, arm in self.arms.items()}
        first = min(guesses, key=lambda name: guesses[name][0] + 0.2 * guesses[name][1])
        candidates = [
            Candidate(name, cost, self.arms[name].traits, name, setup / guesses[first][1])
            for name, (cost, setup) in guesses.items()
        ]
        self.learner = DefaultLearner(candidates, self.seed, first, settings=SETTINGS)
        if self.saved is not None:
            self.learner.restore(self.saved["learner"])

    def solve(
        self, task: Task, x: np.ndarray, residual: np.ndarray, initial: float, first: Any
    ) -> tuple[Block, list[Attempt]]:
        """Play the learner's choice, and then others until one converges. `x` ends as the best.

        `first` is the first guess, or None for zero.
        """
        if self._calm:
            self._calm -= 1
        else:
            self._choose()
        block, target = self._block, task[2]
        cap = math.inf if block.cap is None else block.cap * work_asked(initial, target)
        attempts = [self._setup(block.arm).solve(task, x, residual, initial, cap)]
        if attempts[0].outcome.status == "converged":
            self._untold.append((block, attempts[0], target, 0.0))
            return block, attempts

        self._calm = 0
        self._tell()
        attempts += self._rescue(block.arm, attempts[0], task, x, first)
        if attempts[-1].outcome.status == "converged":
            rescue = sum(attempt.setup + attempt.solve for attempt in attempts[1:])
            self._untold.append((block, attempts[0], target, rescue))
        return block, attempts

    def _choose(self) -> None:
        learner, former = self.learner, self._block
        self._tell()
        self._block = learner.choose()
        if not self._block.ticket:
            self._calm = learner.patience() - 1
        elif self._block.ticket != former.ticket:
            # A trial starts afresh, so at most two set-ups are held: the leader's and its own.
            self.setups = {k: v for k, v in self.setups.items() if k == learner.leader}

    def _tell(self) -> None:
        """In batches: a large solve empties the caches, and then the first outcome costs most."""
        for block, attempt, target, rescue in self._untold:
            norms, failed = attempt.outcome.norms, attempt.outcome.status != "converged"
            cost = attempt.solve
            if failed:
                cost = projected_cost(cost, norms[0], norms[-1], target)
            outcome = Outcome(
                block.arm,
                block.ticket,
                work_asked(norms[0], target),
                cost,
                attempt.setup,
                attempt.setup + attempt.solve + rescue,
                failed=failed,
                unusable=attempt.error is not None,
                build=attempt.setup * attempt.first,
            )
            self.learner.observe(outcome)
        self._untold.clear()

    def _setup(self, name: str) -> Setup:
        if name not in self.setups:
            self.setups[name] = Setup(self.arms[name])
        return self.setups[name]

    def _rescue(
        self, played: str, attempt: Attempt, task: Task, x: np.ndarray, first: Any
    ) -> list[Attempt]:
        matrix, rhs, *_ = task
        if attempt.error:
            warnings.warn(f"Arm {played!r} failed: {attempt.error!r}", RuntimeWarning, stacklevel=4)
        start = np.zeros(len(x)) if first is None else checks.as_vector("x0", first, len(x))
        best, attempts = (norm(rhs - matrix @ start), start), []
        helpers = [self.learner.leader, SAFE if SAFE in self.arms else next(iter(self.arms))]
        spent = None if attempt.outcome.status == "capped" else played
        for name in [*dict.fromkeys(name for name in helpers if name != spent), None]:
            reached = norm(rhs - matrix @ x)
            if reached < best[0]:
                best = (reached, x.copy())
            x[:] = best[1]
            if name is None:
                break
            residual = rhs - matrix @ x
            attempts.append(self._setup(name).solve(task, x, residual, best[0], math.inf))
            if attempts[-1].outcome.status == "converged":
                break
        return attempts
