"""BanditSolver: the learner of the OpenFOAM plugin, for a sequence of SciPy systems."""

import math
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple, Self

import numpy as np

from pcgbandit_server.errors import UserError
from pcgbandit_server.sparse import checks
from pcgbandit_server.sparse.arms import ARMS, GIVEN, Structure, as_function, own_arm
from pcgbandit_server.sparse.journal import Journal, read_state
from pcgbandit_server.sparse.stream import SAFE, Attempt, Result, Stream
from pcgbandit_server.store.records import Status

MAX_CONTEXTS = 256
WARM_CONTEXTS = 8  # The most recent, whose set-ups are held
PLAIN_CONTEXTS = {type(None), str, int, float}
# No factory may have these names. One with that of another arm takes its place.
RESERVED = (GIVEN, SAFE, "own", "lu", "ilu", "amg", "amg-aggregation")
MOST_ITERATIONS = 2**31 - 1
# A call with `M` or a callback has other arms to choose among, and so a context of its own.
WITH_M, WITH_CALLBACK = ", with M", ", with a callback"


class Solve(NamedTuple):
    """How a call went. `arm` finished it, and `overhead` is the time outside the compiled core."""

    arm: str
    iterations: int
    residual: float
    seconds: float
    overhead: float


class BanditSolver:
    """Solves a sequence of sparse systems, learning which preconditioner is fastest.

    `arms` names the built-in arms to choose among, all by default. `factories` adds arms by name:
    each is a function from a CSR matrix to a `LinearOperator` that approximates its inverse.
    Threads that share a solver take turns.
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
                step = "Install scikit-sparse, or choose" if name == "cholmod" else "Choose"
                raise UserError(f"There is no arm {name!r}. {step} from {', '.join(ARMS)}.")
        self.arms = {name: ARMS[name] for name in names}
        for name, factory in (factories or {}).items():
            if not (isinstance(name, str) and callable(factory)) or name in RESERVED:
                raise UserError(f"Factory {name!r} needs a name of its own and a function of A.")
            self.arms[name] = own_arm(name, factory)
        if not self.arms:
            raise UserError("A BanditSolver needs an arm. Leave `arms` out to have them all.")
        self.seed = seed
        self._last: tuple[Any, ...] = ()
        self._recent: tuple[object, Any] = (None, None)  # A kind of call and its stream
        self._streams: dict[str, Stream] = {}
        self._journal = Journal(self.arms | {GIVEN: own_arm(GIVEN)})
        self._lock, self._busy = threading.RLock(), False

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_lock": None, "_busy": False, "_recent": (None, None)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state | {"_lock": threading.RLock()}

    def solve(
        self,
        A: Any,
        b: Any,
        x0: Any = None,
        *,
        rtol: float = 1e-5,
        atol: float = 0.0,
        maxiter: int | None = None,
        M: Any = None,
        callback: Callable[[np.ndarray], object] | None = None,
        context: str | float | None = None,
        near_null_space: Any = None,
        block_size: int | None = None,
    ) -> tuple[np.ndarray, int]:
        """Returns `(x, info)`, as `scipy.sparse.linalg.cg` does. `b` may have several columns.

        `info` is 0 only if `|b - A x| <= max(rtol |b|, atol)`, recomputed from `x`. Otherwise it
        is the iterations done, or -1 after a breakdown. `M` plays first, and then competes with
        the other arms. Each `context` has a learner of its own. `near_null_space` and `block_size`
        describe a system such as elasticity: its rigid motions as columns, and a node's unknowns.
        """
        began = perf_counter()
        matrix = checks.as_csr(A, "fiubc")
        rows = len(matrix.indptr) - 1
        rhs, x = checks.columns(b, x0, rows, matrix.dtype)
        checks.check_tolerances(rtol, atol)
        limit = int(min(checks.iteration_limit(maxiter, max(10 * rows, 100)), MOST_ITERATIONS))
        columns = [(rhs, x)] if x.ndim == 1 else list(zip(rhs, x, strict=True))
        split = x.dtype != matrix.dtype and M is None and callback is None
        if split:  # A real matrix serves the two parts in turn.
            whole = columns
            columns = [
                (part(r).copy(), part(y).copy()) for r, y in whole for part in (np.real, np.imag)
            ]
            atol /= math.sqrt(2)
        elif x.dtype != matrix.dtype:
            matrix = matrix.astype(complex)
        given = None if M is None else as_function(checks.as_operator(M, rows))
        if not (callback is None or callable(callback)):
            raise checks.InvalidSystem(f"callback is {callback!r}. Pass a function of x.")

        with self._lock:
            if self._busy:
                raise UserError(
                    "A callback or M cannot use the solver that calls it. Make another."
                )
            self._busy = True
            try:
                taking = perf_counter()
                variant = WITH_M * (M is not None) + WITH_CALLBACK * (callback is not None)
                stream = self._take(matrix, context, variant, near_null_space, block_size)
                stream.libraries.given, stream.libraries.callback = given, callback
                info = self._solve(
                    stream, columns, rtol, atol, limit, began, perf_counter() - taking
                )
            finally:
                self._busy = False
        if split:
            for (_, y), (_, real), (_, imaginary) in zip(
                whole, columns[::2], columns[1::2], strict=True
            ):
                y.real, y.imag = real, imaginary
        return x.T, info

    def _take(self, matrix: Any, context: Any, variant: str, *space: Any) -> Stream:
        """The stream for such a system, once it has the matrix."""
        rows, entries = len(matrix.indptr) - 1, len(matrix.data)
        kind, (known, stream) = (type(context), context, variant, rows, entries), self._recent
        if not (kind[0] in PLAIN_CONTEXTS and kind == known):
            stream = self._stream(_context_name(context) + variant, rows, entries, None)
        structure = stream.take(matrix, *space)
        while structure != stream.structure:
            stream = self._stream(_context_name(context) + variant, rows, entries, structure)
            structure = stream.take(matrix, *space)
        self._recent = kind, stream
        return stream

    def _solve(
        self,
        stream: Stream,
        columns: list[tuple[np.ndarray, np.ndarray]],
        rtol: float,
        atol: float,
        limit: int,
        began: float,
        working: float,
    ) -> int:
        """`working` is the seconds that the core has had so far."""
        info, results, libraries, start, inside = 0, [], stream.libraries, began, 0.0
        for number, (rhs, x) in enumerate(columns):
            result = stream.solve(rhs, x, rtol, atol, limit, number)
            results.append(result)
            if libraries.failures or not result[2] <= result[1]:
                info = _report(stream, Result(*result), limit) or info
            now, working = perf_counter(), working + result[3]
            self._journal.add(stream, stream.block, result, now - start, now - start - working)
            start, inside, working = now, inside + working, 0.0
        libraries.matrix = libraries.given = libraries.callback = None
        libraries.arrays = ()
        self._last = (stream.names, results, perf_counter() - began, inside)
        return info

    @property
    def last(self) -> Solve | None:
        """How the last call went, over all its columns."""
        if not self._last:
            return None
        names, results, seconds, working = self._last
        results = [Result(*result) for result in results]
        attempts = [Attempt(*attempt) for result in results for attempt in result.attempts]
        iterations = sum(attempt.iterations for attempt in attempts)
        residual = math.hypot(*(result.residual for result in results))
        return Solve(names[attempts[-1].arm], iterations, residual, seconds, seconds - working)

    def probabilities(self) -> dict[str, float]:
        """The distribution over the arms admitted so far, for systems like the last."""
        streams = list(self._streams.values())
        return streams[-1].learner.distribution() if streams else {}

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Store what was learned, and add the solves since the last save to the folder's record."""
        with self._lock:
            self._journal.save(Path(folder).resolve(), self._streams)

    @classmethod
    def load(cls, folder: str | os.PathLike[str], *args: Any, **options: Any) -> Self:
        """Go on from a `save`. Arms are not stored: pass the constructor's arguments again."""
        solver, state = cls(*args, **options), read_state(Path(folder))
        try:
            solver._journal.step = int(state["step"])
            for name, saved in state["streams"].items():
                solver._streams[name] = solver._new_stream(name, saved)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"The solver saved in {folder} is damaged. Start a new one.") from error
        return solver

    def _new_stream(self, name: str, saved: Any = None) -> Stream:
        arms = dict(self.arms)
        if WITH_M in name:
            arms[GIVEN] = own_arm(GIVEN)
        if WITH_CALLBACK in name and len(arms) > 1:
            arms.pop("bicgstab", None)  # Its first sweeps keep their iterates to themselves.
        return Stream(name, len(self._streams), arms, self.seed, saved)

    def _stream(self, context: str, rows: int, entries: int, structure: Structure | None) -> Stream:
        """A context has a stream for each structure and order of size. The latest comes last."""
        streams, name, suitable, count = self._streams, context, [], 1
        while name in streams:
            suitable += [streams[name]] * streams[name].suits(rows, structure)
            count += 1
            name = f"{context} ({count})"
        if not suitable and len(streams) >= MAX_CONTEXTS:
            raise UserError(
                f"There are over {MAX_CONTEXTS} contexts. Give similar systems the same one."
            )
        suitable.sort(key=lambda stream: (stream.rows, stream.entries) != (rows, entries))
        stream = streams.pop(suitable[0].name) if suitable else self._new_stream(name)
        streams[stream.name] = stream
        if len(streams) > WARM_CONTEXTS:
            list(streams.values())[-WARM_CONTEXTS - 1].cool()
        return stream


def _report(stream: Stream, result: Result, limit: int) -> int:
    """Warn of what went wrong in a solve, and return its `info`."""
    libraries, last = stream.libraries, Attempt(*result.attempts[-1])
    failures, libraries.failures = libraries.failures, {}
    solved = result.residual <= result.target
    texts = [
        f"Arm {name!r} failed: {error!r}"
        for name, error in failures.items()
        if not (solved and stream.arms[name] == ARMS.get(name))
    ]
    if not solved and last.status > Status.EMPTY and last.iterations < limit:
        texts.append(
            libraries.cause
            if libraries.inconsistent() and libraries.cause
            else f"No arm brought the residual below {result.residual:.3g}. A is probably singular "
            "with b outside its range, or too ill-conditioned. Check the boundary conditions."
        )
    for text in texts:
        warnings.warn(text, RuntimeWarning, stacklevel=4)
    return 0 if solved else -1 if last.status > Status.STALLED else max(last.iterations, 1)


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
