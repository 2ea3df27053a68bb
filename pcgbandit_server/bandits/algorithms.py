"""The algorithms by the names that `banditAlgorithm` takes."""

from importlib import import_module

from .base import Bandit

# Class, and its module. A server loads only those that it uses.
ALGORITHMS = {
    "TsallisINF": "tsallis_inf",
    "TsallisINFCB": "tsallis_inf_cb",
    "SpectralINF": "spectral_inf",
    "ChebCB": "cheb_cb",
    "Exp3": "exp3",
    "UCB1": "ucb1",
    "EpsilonGreedy": "epsilon_greedy",
    "ThompsonSampling": "thompson_sampling",
    "Uniform": "uniform",
}


def make_bandit(
    name: str, arms: int, seed: int | str | None = None, estimator: str = "RV"
) -> Bandit:
    """A new bandit of the named algorithm. Only the INFs have an estimator."""
    if name not in ALGORITHMS:
        raise ValueError(f"unknown algorithm {name!r}: use one of {', '.join(ALGORITHMS)}")
    algorithm = getattr(import_module(f".{ALGORITHMS[name]}", __package__), name)
    return algorithm(arms, seed, estimator) if "INF" in name else algorithm(arms, seed)
