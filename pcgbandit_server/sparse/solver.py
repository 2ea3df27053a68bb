"""BanditSolver: the learner of the OpenFOAM plugin, for a sequence of SciPy systems."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple, Self

import numpy as np

from pcgbandit_server.errors import UserError
from pcgbandit_server.sparse import checks
from pcgbandit_server.sparse.arms import ARMS, from_factory
from pcgbandit_server.sparse.fcg import Outcome, norm
from pcgbandit_server.sparse.journal import Journal, read_state
from pcgbandit_server.sparse.setups import Attempt
from pcgbandit_server.sparse.stream import Stream
from pcgbandit_server.tuning.learner import Block

MAX_CONTEXTS = 256
WARM_CONTEXTS = 8  # The most recent, whose set-ups are held


class Solve(NamedTuple):
    """How a call went. `overhead` is what was neither arithmetic on the system nor a set-up."""

    arm: str
    iterations: int
    residual: float
    seconds: float
    overhead: float


class BanditSolver:
    """Solves symmetric definite systems by CG, learning which preconditioner is fastest.

    `arms` names the built-in arms to choose among, all by default. `factories` adds arms by name:
    each is a function from a CSR matrix to a `LinearOperator` that approximates its inverse.
    A solver is for one thread at a time.
    """

    def __init__(
        self,
        arms: Iterable[str] | None = None,
        *,
        factories: Mapping[str, Callable[[Any], Any]] | None = None,
        seed: int | None = None,
    ) -> None:
        names = list(ARMS if arms is None else [arms] if isinstance(arms, str) else arms)
        for name in names:
            if name not in ARMS:
                raise UserError(f"There is no arm {name!r}. Choose from {', '.join(ARMS)}.")
        self.arms = {name: ARMS[name] for name in names}
        for name, factory in (factories or {}).items():
            if not (isinstance(name, str) and callable(factory)) or name in (*ARMS, "own"):
                raise UserError(f"Factory {name!r} needs a name of its own and a function of A.")
            self.arms[name] = from_factory(factory)
        if not self.arms:
            raise UserError("A BanditSolver needs an arm. Leave `arms` out to have them all.")
        self.seed = seed
        self._last: tuple[Any, ...] = ()
        self._recent: tuple[object, Stream | None] = (None, None)  # A context and its stream
        self._streams: dict[str, Stream] = {}
        self._journal = Journal(self.arms)

    def solve(
        self,
        A: Any,
        b: Any,
        x0: Any = None,
        *,
        rtol: float = 1e-5,
        atol: float = 0.0,
        maxiter: int | None = None,
        context: str | float | None = None,
    ) -> tuple[np.ndarray, int]:
        """Returns `(x, info)`, as `scipy.sparse.linalg.cg` does.

        `info` is 0 only if `|b - A x| <= max(rtol |b|, atol)`, recomputed from `x`. Otherwise it
        is the iterations done, or -1 after a breakdown. Each `context` has a learner of its own.
        """
        began = perf_counter()
        matrix = checks.as_csr(A)
        rhs, x, residual, target = checks.start(matrix, b, x0, rtol, atol)
        initial = norm(residual)
        working = perf_counter() - began
        limit = checks.iteration_limit(maxiter, max(10 * len(x), 100))
        known, stream = self._recent
        if not (stream and context is known and stream.rows == len(x)):
            stream = self._stream(_context_name(context), len(x))
            self._recent = (context, stream)
            if stream.rows != len(x):
                stream.meet(matrix)
        if initial <= target:
            block = Block(0, stream.learner.leader)
            attempts = [Attempt(Outcome("empty", [initial]))]
        else:
            block, attempts = stream.solve((matrix, rhs, target, limit), x, residual, initial, x0)

        ending = attempts[-1].outcome
        info = 0 if ending.status == "converged" else min(ending.info, limit)
        final = norm(rhs - matrix @ x) if info else ending.norms[-1]
        for attempt in attempts:
            working += attempt.setup + attempt.solve
        seconds = perf_counter() - began
        self._journal.add(stream, block, attempts[0], target, final, seconds, seconds - working)
        self._last = (block, attempts, final, perf_counter() - began, working)
        return x, info

    @property
    def last(self) -> Solve | None:
        """How the last call went."""
        if not self._last:
            return None
        block, attempts, final, seconds, working = self._last
        iterations = sum(attempt.outcome.iterations for attempt in attempts)
        return Solve(block.arm, iterations, final, seconds, seconds - working)

    def probabilities(self) -> dict[str, float]:
        """The distribution over the arms admitted so far, for systems like the last."""
        streams = list(self._streams.values())
        return streams[-1].learner.distribution() if streams else {}

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Store what was learned, and add the solves since the last save to the folder's record."""
        self._journal.save(Path(folder).resolve(), self._streams)

    @classmethod
    def load(cls, folder: str | os.PathLike[str], *args: Any, **options: Any) -> Self:
        """Go on from a `save`. Arms are not stored: pass the constructor's arguments again."""
        solver, state = cls(*args, **options), read_state(Path(folder))
        try:
            solver._journal.step = int(state["step"])
            for name, saved in state["streams"].items():
                number = len(solver._streams)
                solver._streams[name] = Stream(name, number, solver.arms, solver.seed, saved)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"The solver saved in {folder} is damaged. Start a new one.") from error
        return solver

    def _stream(self, context: str, rows: int) -> Stream:
        """A context has a stream for each order of size. They are kept in order of last use."""
        streams, name, others = self._streams, context, 0
        while name in streams and not streams[name].suits(rows):
            others += 1
            name = f"{context} ({others + 1})"
        if name not in streams and len(streams) >= MAX_CONTEXTS:
            raise UserError(
                f"There are over {MAX_CONTEXTS} contexts. Give similar systems the same one."
            )
        stream = streams.pop(name, None) or Stream(name, len(streams), self.arms, self.seed)
        streams[name] = stream
        if len(streams) > WARM_CONTEXTS:
            list(streams.values())[-WARM_CONTEXTS - 1].setups.clear()
        return stream


def _context_name(context: Any) -> str:
    """A word or an integer is a label. Other numbers are alike within a factor of 4."""
    if context is None:
        return "default"
    if isinstance(context, str | Integral):
        return str(context)
    if not (isinstance(context, Real) and math.isfinite(context)):
        raise checks.InvalidSystem(f"context is {context!r}. Pass a word or one finite number.")
    if context == 0:
        return "0"
    power = min(max(round(math.log(abs(context), 4)), -20), 20)
    return f"near {math.copysign(4.0**power, context):.3g}"
