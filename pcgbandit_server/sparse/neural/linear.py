"""Our linear variant of the operator, written once for NumPy (solving) and `jax.numpy` (training).

    B(r) = sum over channels c of  g_c * S[m_c * S[g_c * r]]

`S` is the two-dimensional sine transform. One perceptron maps each mode's wavenumber to the
filters `m`; another maps the coefficient around each node, as the matrix's diagonal shows it, to
the gates `g`. Neither has a weight tied to a node or mode, so one model serves every grid.

The published network is nonlinear in `r`. The inverse that it imitates is not, so this one spends
its nonlinearity on the coefficient instead: the perceptrons run once for each matrix, and `B` is
symmetric and positive definite whatever the weights.
"""

from functools import lru_cache
from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np

Array = Any  # Of NumPy or of JAX
Weights = dict[str, Array]

CHANNELS = 3
BLUR_RADII = (0.7, 2.0, 6.0)  # In nodes
LAYERS = {"filter": (1, 16, 16, CHANNELS), "gate": (1 + len(BLUR_RADII), 12, 12, CHANNELS)}


def initial_weights(seed: int) -> Weights:
    rng = np.random.default_rng(seed)
    weights = {}
    for name, sizes in LAYERS.items():
        for layer, (inputs, outputs) in enumerate(pairwise(sizes)):
            spread = (0.1 if layer == len(sizes) - 2 else 1) / np.sqrt(inputs)
            weights[f"{name}_weight{layer}"] = rng.normal(0, spread, (outputs, inputs))
            weights[f"{name}_bias{layer}"] = rng.normal(0, 0.3, (outputs, 1))
    return {name: value.astype(np.float32) for name, value in weights.items()}


@lru_cache(maxsize=8)
def sine_basis(n: int) -> np.ndarray:
    """Orthogonal and its own inverse. As a matrix it is fast for any n, which an FFT is not."""
    k = np.arange(1, n + 1)
    return (np.sqrt(2 / (n + 1)) * np.sin(np.pi * np.outer(k, k) / (n + 1))).astype(np.float32)


def squared_wavenumbers(n: int) -> np.ndarray:
    """Of the n x n sine modes, as finite differences see them: the Laplacian's eigenvalues."""
    side = 4 * np.sin(np.pi * np.arange(1, n + 1) / (2 * n + 2)) ** 2
    return side + side[:, None]


@lru_cache(maxsize=8)
def _blurs(n: int) -> np.ndarray:
    distance = np.abs(np.arange(n) - np.arange(n)[:, None]) / np.reshape(BLUR_RADII, (-1, 1, 1))
    kernels = np.where(distance < 4, np.exp(-(distance**2) / 2), 0)
    return (kernels / kernels.sum(axis=2, keepdims=True)).astype(np.float32)


def coefficient_features(diagonal: np.ndarray) -> np.ndarray:
    """The logarithm of an n x n diagonal about its mean, sharp and blurred."""
    field = np.log(np.abs(diagonal))
    field = (field - field.mean()).astype(np.float32)
    blurs = _blurs(len(field))
    return np.concatenate([field[None], blurs @ field @ blurs.transpose(0, 2, 1)])


def _perceptron(xp: ModuleType, weights: Weights, name: str, fields: Array) -> Array:
    values = fields.reshape(len(fields), -1)
    for layer in range(len(LAYERS[name]) - 1):
        if layer:
            values = xp.maximum(values, 0.1 * values)
        values = weights[f"{name}_weight{layer}"] @ values + weights[f"{name}_bias{layer}"]
    return xp.exp(values).reshape(CHANNELS, *fields.shape[1:])


def filters(xp: ModuleType, weights: Weights, n: int) -> Array:
    return _perceptron(xp, weights, "filter", np.log(squared_wavenumbers(n), dtype="f4")[None])


def gates(xp: ModuleType, weights: Weights, features: Array) -> Array:
    return _perceptron(xp, weights, "gate", features)


def convolve(filter_: Array, fields: Array) -> Array:
    basis = sine_basis(fields.shape[-1])
    return basis @ (filter_ * (basis @ fields @ basis)) @ basis


def apply(filter_: Array, gate: Array, residual: Array) -> Array:
    """`B` of an n x n residual, or of a stack of them."""
    return (gate * convolve(filter_, gate * residual[..., None, :, :])).sum(axis=-3)
