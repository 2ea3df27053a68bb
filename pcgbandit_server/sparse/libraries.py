"""What the core asks of Python during a solve: see `Caller` in python/sequence.hpp."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from pcgbandit_server.sparse import checks, null_spaces
from pcgbandit_server.sparse.arms import Arm, Structure
from pcgbandit_server.sparse.fcg import Preconditioner


class Libraries:
    """Holds the preconditioners that are not the core's. The core says when to build them.

    The core's vectors are real. For a complex matrix they hold the two parts in turn.
    """

    def __init__(self, arms: Mapping[str, Arm]) -> None:
        self.arms = list(arms.items())
        self.built: list[Preconditioner | None] = [None] * len(arms)
        self.failures: dict[str, Exception] = {}
        self.structure = Structure.SYMMETRIC
        self.vectors: np.ndarray | None = None  # The near-null space
        # Of the call in progress
        self.matrix: Any = None
        self.arrays: tuple[np.ndarray, ...] = ()  # That the core reads
        self.given: Preconditioner | None = None
        self.callback: Callable[[np.ndarray], object] | None = None
        self.task: tuple[np.ndarray, float, float] = (np.empty(0), 0, 0)  # b, rtol and atol
        self.cause: str | None = None

    def build(self, number: int, weights: np.ndarray | None) -> bool:
        """`weights` turn the caller's rows into the core's, and are 0 for those that it holds."""
        (name, arm), matrix = self.arms[number], self.matrix
        if arm.build is None:
            return True
        former, self.built[number] = (
            self.built[number] if arm.config["method"] == "cholmod" else None,
            None,
        )
        if weights is not None and matrix.dtype == float:
            free = sp.diags_array((weights != 0).astype(float))
            matrix = sp.csr_array(sp.diags_array(weights) @ matrix @ free)
            diagonal = matrix.diagonal()
            typical = diagonal[weights.astype(bool).argmax()] or 1.0
            matrix += sp.diags_array(typical * (weights == 0))
        try:
            with np.errstate(all="ignore"):  # A failing arm is told by its status.
                self.built[number] = arm.build(checks.tidied(matrix), self.structure, former)
        except Exception as error:  # Of a library or the user's factory: another arm takes over.
            self.failures[name] = error
        return self.built[number] is not None

    def apply(self, number: int, residual: np.ndarray) -> np.ndarray | None:
        function, kind = self.built[number] or self.given, self.matrix.dtype
        assert function
        try:
            return np.ascontiguousarray(function(residual.view(kind)), kind).ravel().view(float)
        except Exception as error:
            self.failures[self.arms[number][0]] = error
            return None

    def watch(self, x: np.ndarray) -> None:
        assert self.callback
        self.callback(x.view(self.matrix.dtype))

    def inconsistent(self) -> bool:
        if self.cause is None:
            self.cause = null_spaces.inconsistency(self.matrix.copy(), *self.task, self.vectors)
        return bool(self.cause)
