"""The algorithms against optimisers, their regret bounds, and hostile losses."""

import math
import random

import numpy as np
import pytest
from scipy.optimize import lsq_linear, minimize

from pcgbandit_server.bandits.algorithms import ALGORITHMS, make_bandit
from pcgbandit_server.bandits.cheb_cb import ChebCB
from pcgbandit_server.bandits.tsallis_inf import TsallisINF, tsallis_weights
from tests.support.endurance import endure

LEARNERS = [name for name in ALGORITHMS if name != "Uniform"]


def regret(bandit, means, rounds, seed=0):
    """Pseudo-regret against the best fixed arm, with Bernoulli losses of mean `means(round)`."""
    coin, paid, totals = random.Random(f"coin {seed}"), 0.0, np.zeros(bandit.arms)
    for t in range(rounds):
        now = means(t)
        arm, probability = bandit.choose()
        bandit.update(arm, float(coin.random() < now[arm]), probability)
        paid += now[arm]
        totals += now
    return paid - totals.min()


@pytest.mark.parametrize("seed", range(8))
def test_tsallis_weights_minimise_the_regularised_loss(seed):
    generator = np.random.default_rng(seed)
    losses, rate = generator.uniform(0, 30, 2 + 3 * seed), generator.uniform(0.05, 1)
    best = minimize(
        lambda p: p @ losses - 4 / rate * np.sqrt(p).sum(),
        np.full(len(losses), 1 / len(losses)),
        jac=lambda p: losses - 2 / rate / np.sqrt(p),
        bounds=[(1e-9, 1)] * len(losses),
        constraints={"type": "eq", "fun": lambda p: p.sum() - 1},
        method="SLSQP",
        options={"ftol": 1e-13, "maxiter": 500},
    )
    assert tsallis_weights(list(losses), rate) == pytest.approx(best.x, abs=1e-5)


@pytest.mark.parametrize("losses", [[0.0], [1e300, 1e300], [-1e300, 0, 1e300], [1e18, 1e18 + 256]])
@pytest.mark.parametrize("rate", [1e-9, 4.0])
def test_tsallis_weights_of_extreme_losses_are_a_distribution(losses, rate):
    weights = tsallis_weights(losses, rate)
    assert sum(weights) == pytest.approx(1)
    assert weights == sorted(weights, reverse=True) and weights[-1] >= 0


@pytest.mark.parametrize("estimator", ["IW", "RV"])
def test_loss_estimates_are_unbiased(estimator):
    losses, mean = [0.9, 0.2, 0.6], np.zeros(3)
    state = {"rounds": 400, "losses": [0.0, 3.0, 200.0]}  # the last arm is below RV's threshold
    for arm in range(3):
        bandit = TsallisINF(3, 0, estimator)
        bandit.restore(state)
        probability = bandit.distribution()[arm]
        bandit.update(arm, losses[arm], probability)
        mean += probability * (np.array(bandit.losses) - state["losses"])
    assert mean == pytest.approx(losses)


@pytest.mark.parametrize(("estimator", "factor"), [("IW", 4), ("RV", 1)])
def test_stochastic_regret_is_logarithmic(estimator, factor):
    """Within the leading term alone of Zimmert and Seldin's bound."""
    means, rounds = [0.3, 0.5, 0.6, 0.8], 10_000
    bound = sum(factor * (math.log(rounds) + 3) / (mean - 0.3) for mean in means[1:])
    runs = [regret(TsallisINF(4, s, estimator), lambda t: means, rounds, s) for s in range(4)]
    assert np.mean(runs) < bound < 0.25 * rounds * (np.mean(means) - 0.3)


@pytest.mark.parametrize(("estimator", "factor"), [("IW", 4), ("RV", 2)])
@pytest.mark.parametrize(
    "means",
    [
        lambda t: [0, 0.2, 0.2] if int(math.log(t + 1, 1.6)) % 2 else [0.8, 1, 1],
        lambda t: [1, 0, 0.5] if t < 2000 else [0, 1, 0.6],
    ],
    ids=["swinging", "bait"],
)
def test_adversarial_regret_is_within_the_root_bound(estimator, factor, means):
    runs = [regret(TsallisINF(3, s, estimator), means, 10_000, s) for s in range(3)]
    assert np.mean(runs) < factor * math.sqrt(3 * 10_000)


@pytest.mark.parametrize("estimator", ["IW", "RV"])
def test_tsallis_inf_endures(estimator):
    assert endure(estimator, 30_000)[0] > 0.9


@pytest.mark.parametrize("name", ALGORITHMS)
def test_extreme_losses_leave_a_distribution(name):
    bandit, generator = make_bandit(name, 4, 0), random.Random(0)
    for _ in range(300):
        context = generator.choice([-1.0, 0.0, 0.4, 1.0, 7.0])
        arm, probability = bandit.choose(context)
        loss = generator.choice([0.0, 5e-324, 1.0, 1e300, math.inf])
        bandit.update(arm, loss, generator.choice([probability, 0.0]), context)
        weights = bandit.distribution(context)
        assert min(weights) >= 0 and sum(weights) == pytest.approx(1)


@pytest.mark.parametrize("feedback", [(0, math.nan, 0.5), (0, -1, 0.5), (2, 0, 0.5), (0, 0, 1.5)])
def test_bad_feedback_is_refused(feedback):
    with pytest.raises(ValueError, match="bad feedback"):
        TsallisINF(2).update(*feedback)


@pytest.mark.parametrize("name", LEARNERS)
def test_every_algorithm_beats_uniform_play(name):
    assert regret(make_bandit(name, 3, 1), lambda t: [0.7, 0.2, 0.8], 2000) < 0.2 * 2000 * 0.367


@pytest.mark.parametrize("name", ["TsallisINFCB", "ChebCB"])
def test_contextual_algorithms_beat_every_fixed_arm(name):
    bandit, generator, paid, fixed = make_bandit(name, 3, 0), random.Random(1), 0.0, np.zeros(3)
    for _ in range(3000):
        context = generator.random()
        losses = [abs(context - centre) for centre in (0.1, 0.5, 0.9)]
        arm, probability = bandit.choose(context)
        bandit.update(arm, losses[arm], probability, context)
        paid, fixed = paid + losses[arm], fixed + losses
    assert paid < 0.7 * fixed.min()


def test_spectral_inf_charges_neighbours_too_but_still_tells_them_apart():
    bandit = make_bandit("SpectralINF", 4, 0, "IW")
    bandit.update(0, 1.0, 0.25)
    first, neighbour, *others = bandit.distribution()
    assert first < neighbour < min(others)
    regret(bandit, lambda t: [0.9, 0.2, 0.9, 0.4], 3000)
    assert bandit.distribution()[1] > 0.8


def test_chebcb_fits_by_bounded_least_squares():
    bandit, contexts = ChebCB(1, lipschitz=0.1), np.random.default_rng(0).random(300)
    losses = np.abs(contexts - 0.3)
    for context, loss in zip(contexts, losses, strict=True):
        bandit.update(0, loss, 1.0, context)
    features, bounds = (
        np.polynomial.chebyshev.chebvander(2 * contexts - 1, 5),
        np.array(bandit.bounds),
    )
    assert bandit.fits[0] == pytest.approx(
        lsq_linear(features, losses, (-bounds, bounds)).x, abs=1e-4
    )
    assert bandit.fits[0][1] == bounds[1]


@pytest.mark.parametrize("name", LEARNERS)
def test_a_restored_bandit_continues_alike(name):
    bandit, copy = make_bandit(name, 3, 0), make_bandit(name, 3, 0)
    regret(bandit, lambda t: [0.7, 0.2, 0.8], 50)
    copy.restore(bandit.export())
    bandit.random.seed(1), copy.random.seed(1)
    paid = [regret(each, lambda t: [0.3, 0.6, 0.5], 50) for each in (bandit, copy)]
    assert paid[0] == paid[1] and copy.export() == bandit.export() and copy.rounds == 100
    with pytest.raises(ValueError):
        make_bandit(name, 4).restore(bandit.export())
