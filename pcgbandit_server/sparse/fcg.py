"""Flexible conjugate gradients (Notay, 2000): for learned relaxation and FCG-NO.

Unlike the compiled loop of BanditSolver, it can keep several directions, and gives every norm.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

Preconditioner = Callable[[np.ndarray], np.ndarray]
_INFO = {"converged": 0, "breakdown": -1}


@dataclass(slots=True)
class Outcome:
    """How a solve ended: `converged`, `stalled` or `breakdown`.

    `norms` holds the residual's 2-norm at the start and after each iteration. That of a converged
    solve ends with a recomputed residual, not the recurrence's.
    """

    status: str
    norms: list[float]

    @property
    def iterations(self) -> int:
        return len(self.norms) - 1

    @property
    def info(self) -> int:
        """As SciPy's: 0 if converged, -1 after a breakdown, or else the iterations done."""
        return _INFO.get(self.status, max(self.iterations, 1))


def norm(vector: np.ndarray) -> float:
    return math.sqrt(vector @ vector)


def directions_kept(iteration: int, memory: int) -> int:
    """Notay's truncation: how many earlier directions this iteration is made conjugate to."""
    return min(iteration, max(1, iteration % (memory + 1)))


def flexible_cg(
    matrix: Any,
    rhs: np.ndarray,
    x: np.ndarray,
    precondition: Preconditioner,
    target: float,
    max_iterations: int,
    *,
    memory: int = 1,
    residual: np.ndarray | None = None,
) -> Outcome:
    """Improve `x` in place until `|rhs - matrix @ x| <= target`.

    The matrix is symmetric and definite, of either sign. `precondition` may be nonlinear, and
    returns a new float64 array. A caller that has the first residual may pass it, to be
    overwritten.
    """
    r = rhs - matrix @ x if residual is None else residual
    norms = [norm(r)]
    verified = norms[0]
    kept: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=memory)
    while not norms[-1] <= target:
        iteration = len(norms) - 1
        if iteration >= max_iterations:
            return Outcome("stalled", norms)
        p = precondition(r)
        for old_p, old_ap, old_curvature in islice(kept, directions_kept(iteration, memory)):
            p -= (p @ old_ap / old_curvature) * old_p
        ap = matrix @ p
        curvature = float(p @ ap)
        if not 0 < abs(curvature) < math.inf or (kept and (curvature > 0) != (kept[0][2] > 0)):
            return Outcome("breakdown", norms)
        step = float(p @ r) / curvature
        x += step * p
        r -= step * ap
        kept.appendleft((p, ap, curvature))
        norms.append(norm(r))
        if norms[-1] <= target:
            # Rounding lets the recurrence drift below the true residual: check, and restart.
            r = rhs - matrix @ x
            norms[-1] = norm(r)
            if not norms[-1] <= max(target, 0.9 * verified):
                return Outcome("stalled", norms)
            verified = norms[-1]
            kept.clear()
    return Outcome("converged", norms)
