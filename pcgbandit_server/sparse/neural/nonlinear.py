"""The spectral neural operator of Rudikov et al. (2024), for NumPy and `jax.numpy` alike.

    v <- GELU(W v + b + F^T convolutions(F v))

A pointwise map lifts the unit residual to `width` channels, four such layers follow (the last
without GELU), and a pointwise map brings them back to one. `F` gives a field's lowest 20 x 20 real
Fourier coefficients, and the convolutions run over that array of coefficients. No weight is tied
to a node, so one model serves every grid. The network does not see the matrix.

It departs from the paper in two ways. The input is scaled to a root mean square of 1, not to a
norm of 1, so that the activations have the same size on every grid. And `F` is evaluated on the
matrix's own nodes, so nothing is interpolated.
"""

import math
from functools import lru_cache
from itertools import product
from types import ModuleType

import numpy as np

from pcgbandit_server.sparse.grids import nodes
from pcgbandit_server.sparse.neural.linear import Array, Weights

# The paper's sizes.
LAYERS = 4
MODES = 20  # Along each axis
CONVOLUTIONS = 3  # In each layer, with nothing nonlinear between them
TAPS = tuple(product(range(3), repeat=2))

WIDTHS = range(1, 97)  # The paper's are 32 to 85


def initial_weights(seed: int, width: int) -> Weights:
    """Affine maps that keep the variance, but for the last: training starts near a loss of 1."""
    shapes = {"lift": (width, 1), "project": (1, width)}
    for layer in range(LAYERS):
        shapes[f"pointwise{layer}"] = (width, width)
        for stage in range(CONVOLUTIONS):
            shapes[f"convolution{layer}{stage}"] = (width, len(TAPS) * width)
    rng = np.random.default_rng(seed)
    weights = {}
    for name, (outputs, inputs) in shapes.items():
        spread = (0.1 if name == "project" else 1) / math.sqrt(inputs)
        weights[f"{name}_weight"] = rng.normal(0, spread, (outputs, inputs)).astype(np.float32)
        weights[f"{name}_bias"] = np.zeros((outputs, 1), np.float32)
    return weights


@lru_cache(maxsize=8)
def fourier_basis(n: int) -> np.ndarray:
    """Rows 1, cos 2 pi x, sin 2 pi x, cos 4 pi x, ... with a mean square of 1 over a period.

    Rows after the first n would alias, and are zero.
    """
    row = np.arange(MODES)[:, None]
    angle = 2 * np.pi * ((row + 1) // 2) * nodes(n)[1:-1]
    basis = np.sqrt(2) * np.where(row % 2, np.cos(angle), np.sin(angle))
    basis[0], basis[n:] = 1, 0
    return basis.astype(np.float32)


def _gelu(xp: ModuleType, v: Array) -> Array:
    """In the tanh form of Hendrycks and Gimpel (2016), since NumPy has no erf."""
    return 0.5 * v * (1 + xp.tanh(math.sqrt(2 / math.pi) * v * (1 + 0.044715 * v * v)))


def _affine(weights: Weights, name: str, fields: Array) -> Array:
    """The same map of the channels, which are the first axis, at every point."""
    values = weights[f"{name}_weight"] @ fields.reshape(len(fields), -1) + weights[f"{name}_bias"]
    return values.reshape(-1, *fields.shape[1:])


def _neighbours(xp: ModuleType, spectra: Array) -> Array:
    """Each coefficient's 3 x 3 neighbourhood as channels, with zeros beyond the edges."""
    padded = xp.pad(spectra, ((0, 0), (0, 0), (1, 1), (1, 1)))
    return xp.concatenate([padded[..., i : i + MODES, j : j + MODES] for i, j in TAPS])


def apply(xp: ModuleType, weights: Weights, residual: Array) -> Array:
    """`B` of an n x n residual of norm 1, or of a stack of them."""
    n = residual.shape[-1]
    synthesis = fourier_basis(n)
    analysis = synthesis / (n + 1)
    fields = _affine(weights, "lift", n * residual.reshape(1, -1, n, n))
    for layer in range(LAYERS):
        if layer:
            fields = _gelu(xp, fields)
        spectra = analysis @ (fields @ analysis.T)
        for stage in range(CONVOLUTIONS):
            spectra = _affine(weights, f"convolution{layer}{stage}", _neighbours(xp, spectra))
        fields = _affine(weights, f"pointwise{layer}", fields) + synthesis.T @ spectra @ synthesis
    return _affine(weights, "project", fields).reshape(residual.shape) / n
