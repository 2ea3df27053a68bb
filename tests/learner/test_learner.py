"""The default learner, in-process and behind the server's core, on made-up costs."""

import math
import random
from collections import Counter
from statistics import mean

import pytest

from pcgbandit_server.tuning.catalogue import ARMS, FAST_ARMS, SYMMETRIC_ARMS
from pcgbandit_server.tuning.default_learner import DefaultLearner
from pcgbandit_server.tuning.learner import Candidate, Outcome, projected_cost
from pcgbandit_server.tuning.priors import candidates
from pcgbandit_server.tuning.settings import Settings
from pcgbandit_server.tuning.statistics import Statistics
from tests.support.simulated_plugin import replay
from tests.support.trace import synthetic

EVERY_ARM = [*(arm.name for arm in SYMMETRIC_ARMS), "own"]
BUILTIN = FAST_ARMS[0].name
SIBLINGS = ["amg", "amg-heavy", "amg-plain"]


def play(learner, cost, steps, noise=0.05, seed=0, **outcome):
    """Steps of `cost(arm, step)` hundredths of a second. Returns the arms played and the total."""
    generator, played, total = random.Random(f"clock {seed}"), [], 0.0
    for _ in range(steps):
        block = learner.choose()
        seconds = 0.01 * cost(block.arm, learner.steps) * generator.lognormvariate(0, noise)
        extra = {key: value(block.arm) for key, value in outcome.items()}
        solve = seconds
        if block.cap and seconds > 4 * block.cap:
            seconds, extra["failed"] = (
                4 * block.cap + 0.01 * cost(learner.leader, learner.steps),
                True,
            )
        learner.observe(Outcome(block.arm, block.ticket, 4, solve, 0, seconds, **extra))
        played.append(block.arm)
        total += 100 * seconds
    return played, total


def among(names, seed=0, **keys):
    return DefaultLearner([Candidate(name) for name in names], seed, **keys)


def usual(arm, step=0):
    """History pays, more smoothing beats the built-in arm, and other methods are far slower."""
    config = ARMS[arm].config
    if config["method"] != "amg":
        return 6.0
    heavy = config["pre"] > ARMS[BUILTIN].config["pre"]
    return (0.8 if heavy else 1.0) * (1.0 if config["history"] else 1.3)


@pytest.mark.parametrize(("steps", "bound"), [(275, 1.10), (2500, 1.03)])
def test_the_whole_catalogue_costs_little_more_than_its_best_arm(steps, bound):
    trace = synthetic(EVERY_ARM, usual, steps)
    runs = [replay(trace, seed=seed) for seed in range(3)]
    assert mean(sum(run.costs) for run in runs) < bound * trace.total(trace.best())


def test_tiny_solves_get_few_reports_and_an_alarm_when_they_slow_down():
    def cost(arm, step):
        return usual(arm) * (3 if step >= 4000 and "light" not in arm else 1)

    run = replay(synthetic(EVERY_ARM, cost, 4200, 1e-4))
    assert "light" not in run.leading[4000] and "light" in run.leading[4199]
    assert run.sequence < 30


def test_a_leader_that_collapses_is_left_within_a_few_steps():
    def cost(arm, step):
        return 2 if "cholesky" in arm else 200 if step >= 300 else 1

    played = replay(synthetic(EVERY_ARM, cost, 330, 1e-4)).played
    assert sum("cholesky" not in arm for arm in played[300:]) <= 12


def test_solves_that_have_no_work_get_no_trials():
    trace = synthetic(EVERY_ARM, usual, 300)
    trace.asked = trace.asked[:3] + [[(0, 1e-9, 1e-7), (1, 1e-9, 1e-7)]] * 297
    trace.iterations = dict.fromkeys(EVERY_ARM, [[5, 5]] * 3 + [[0, 0]] * 297)
    assert set(replay(trace).played[30:]) == {BUILTIN}


def test_the_published_method_learns_too_but_pays_more():
    trace = synthetic(EVERY_ARM, lambda arm, step: 1 if arm == "ICT-1e-2" else 4, 1500)
    run = replay(trace, {"arms": "paper"})
    assert run.leading[-1] == "ICT-1e-2" and len(run.replies[0]["bandits"][0]["arms"]) == 33
    assert 1.1 < sum(run.costs) / trace.total("ICT-1e-2") < 2


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("changed", "steps"), [({"a": 2.0}, 50), ({"c": 0.7}, 1000)])
def test_a_new_best_arm_soon_leads(seed, changed, steps):
    costs, learner = {"a": 1.0, "b": 1.4, "c": 1.2, "d": 5.0}, among("abcd", seed)
    play(learner, lambda arm, step: costs[arm], 2000, seed=seed)
    assert learner.leader == "a"
    play(learner, lambda arm, step: (costs | changed)[arm], steps, seed=seed)
    assert learner.leader == "c"


def test_a_flow_that_grows_easier_does_not_favour_later_trials():
    def cost(arm, step):
        return (1 + 9 * math.exp(-step / 40)) * (1.0 if arm == "a" else 1.2)

    learner = among("abcd")
    played, total = play(learner, cost, 400)
    assert learner.leader == "a" and set(played) == set("abcd")
    assert total < 1.1 * sum(cost("a", step) for step in range(400))


def test_the_leader_follows_regimes_that_switch():
    learner = among("ab")
    for best in "abab":
        play(learner, lambda arm, step, best=best: 1 if arm == best else 3, 100)
        assert learner.leader == best


def test_the_relatives_of_a_bad_arm_are_spared():
    family = [Candidate(f"b{i}", 1.2, {"b": 0.8, str(i): 0.05}, family="b") for i in range(24)]
    learner = DefaultLearner([Candidate("a", 1, {"a": 0.1}), *family], 0)
    played, _ = play(learner, lambda arm, step: 1 if arm == "a" else 3, 1000)
    assert len(set(played)) <= 6 and played.count("a") > 990  # of 25 arms


def test_exploring_beside_the_users_own_solver_is_cautious():
    _, total = play(
        among("abcdefgh", fallback="a"), lambda arm, t: 100 if arm == "a" else 250, 30, 0
    )
    assert total <= 1.05 * 30 * 100


def test_an_arm_that_fails_quickly_is_never_rewarded():
    learner = among("ab")
    played, _ = play(learner, lambda a, t: 1 if a == "a" else 0.01, 500, failed=lambda a: a == "b")
    assert learner.leader == "a" and 0 < played.count("b") < 10


def test_an_unusable_arm_is_tried_once_in_a_long_while():
    flags = dict.fromkeys(["failed", "unusable"], lambda arm: arm == "b")
    assert Counter(play(among("ab"), lambda arm, step: 1, 750, **flags)[0])["b"] == 1


def test_an_unusable_leader_hands_over_to_the_safe_arm():
    learner = DefaultLearner([Candidate("a"), Candidate("b", 5), Candidate("c", 9)], fallback="c")
    flags = dict.fromkeys(["failed", "unusable"], lambda arm: arm == "a")
    assert play(learner, lambda arm, step: 1, 2, **flags)[0] == ["a", "c"]


def test_a_leader_that_stalls_does_not_speak_for_its_relatives():
    """Its siblings without a history are ten times as fast as the user's solver."""
    trace = synthetic(EVERY_ARM, lambda arm, step: 1 if arm in SIBLINGS else 10, 137, 0.05)
    trace.rescue = dict.fromkeys(EVERY_ARM, [[0.0, 0.0]] * 137)
    trace.rescue |= {arm: trace.solve["own"] for arm in EVERY_ARM if "history" in arm}
    for seed in range(3):
        run = replay(trace, seed=seed)
        assert set(run.leading[15:]) <= set(SIBLINGS)


def test_a_quick_set_up_is_taken_at_once_on_a_mesh_that_changes_at_every_step():
    arms = [ARMS[name] for name in EVERY_ARM]
    learner, total = DefaultLearner(candidates(arms, Statistics(), 1, "GAMG", Settings()), 0), 0.0
    for _ in range(30):
        block = learner.choose()
        config = ARMS[block.arm].config
        costs = {"smoothed": (0.02, 0.1), "plain": (0.026, 0.045)}
        solve, setup = costs.get(config.get("prolongator"), (0.09, 0.04))
        flags = {"build": setup, "remeshed": True, "warming": bool(config.get("history"))}
        flags["iterations"] = 5
        learner.observe(Outcome(block.arm, block.ticket, 4, solve, setup, solve + setup, **flags))
        total += solve + setup
    assert ARMS[learner.leader].config["prolongator"] == "plain" and total < 1.2 * 30 * 0.071


def test_a_quick_set_up_is_taken_when_the_mesh_starts_to_change():
    arms = [Candidate("a", 1, {"x": 0.1}, "a", 1), Candidate("b", 3, {"x": 0.1}, "b", 0.2)]
    learner, leading = DefaultLearner(arms, 0), []
    for step in range(1030):
        block, new = learner.choose(), not 0 < step < 1000
        solve, setup = {"a": (0.01, 0.1), "b": (0.03, 0.02)}[block.arm]
        times = (solve, setup * new, solve + setup * new)
        learner.observe(
            Outcome(block.arm, block.ticket, 4, *times, build=setup * new, remeshed=step >= 1000)
        )
        leading.append(learner.leader)
    assert set(leading[:1000]) == {"a"} and leading[-1] == "b"


@pytest.mark.parametrize(("lent", "leader"), [(False, "b"), (True, "a")])
def test_a_set_up_that_another_field_copies_counts_twice(lent, leader):
    learner = DefaultLearner([Candidate("a", 1, setup="a", setup_cost=4), Candidate("b", 4)], 0)
    learner.estimates.set_ups.lent = lent
    for _ in range(60):
        block = learner.choose()
        solve, setup = {"a": (0.01, 0.04), "b": (0.035, 0)}[block.arm]
        times = (solve, setup, solve + setup)
        learner.observe(Outcome(block.arm, block.ticket, 4, *times, build=setup, remeshed=True))
    assert learner.leader == leader


def on_a_mesh(rows, cost, steps):
    """Each step takes about a second, and a build as long as ten."""
    trace = synthetic(EVERY_ARM, cost, steps, 0.5)
    trace.build = dict.fromkeys(EVERY_ARM, 10.0)
    trace.statistics = {0: Statistics(rows, 5 * rows, rows, rows**0.5)._asdict()}
    return trace


def factor_wins(arm, step):
    return 0.5 if "cholesky" in arm else usual(arm)


@pytest.mark.parametrize("steps", [3, 8, 20])
def test_a_short_run_builds_nothing_that_it_cannot_repay(steps):
    trace = on_a_mesh(1e6, factor_wins, steps)
    assert sum(replay(trace).costs) < 1.02 * trace.total(BUILTIN)


@pytest.mark.parametrize(("rows", "spared"), [(2e4, False), (1e6, True)])
def test_a_large_mesh_holds_no_second_set_up_for_a_small_gain(rows, spared):
    trace = on_a_mesh(rows, usual, 1500)
    trace.statistics[0] |= {"nonzeros": 7 * rows, "bandwidth": rows ** (2 / 3)}
    played = set(replay(trace).played)
    assert len(played) > 1 and (len({ARMS[arm].setup_name() for arm in played}) == 1) == spared


def test_a_large_mesh_holds_one_for_a_real_gain():
    trace = on_a_mesh(1e5, lambda arm, step: 0.1 if "cholesky" in arm else 1, 300)
    trace.iterations = {arm: [[1 if "cholesky" in arm else 40] * 2] * 300 for arm in EVERY_ARM}
    assert "cholesky" in replay(trace).leading[50]


def test_a_capped_arm_is_charged_by_its_rate_of_convergence():
    assert projected_cost(2.0, 1.0, 1e-2, 1e-6) == pytest.approx(6.0)
    assert projected_cost(2.0, 1.0, 5.0, 1e-6) == projected_cost(2.0, 1.0, 0.0, 0.0) == 40.0


def test_a_foreign_state_is_only_a_hint():
    teacher, pupil = among("abc"), among("abc")
    play(teacher, lambda arm, step: 0.5 if arm == "c" else 1, 300)
    pupil.restore(teacher.export(), trusted=False)
    played, _ = play(pupil, lambda arm, step: 2 if arm == "c" else 1, 10)
    assert teacher.leader == "c" and pupil.leader == "a"
    assert next(arm for arm in played if arm != "a") == "c"


@pytest.mark.parametrize("seed", range(10))
def test_wild_outcomes_leave_the_learner_sound(seed):
    generator = random.Random(seed)
    arms = [Candidate(n, 1, {n: 0.3}, generator.choice(["", "x", n]), 1, 2) for n in "abcd"]
    learner, extremes = DefaultLearner(arms, seed, fallback="d"), [0, 1e-40, 1e-3, 1e-3, 1, 1e38]
    for step in range(1000):
        block, times = learner.choose(), generator.choices(extremes, k=3)
        flags = [generator.random() < 0.03 for _ in range(3)]
        flags += [times[1] * generator.choice([0, 1]), *generator.choices([False, True], k=2)]
        if generator.random() < 0.1:
            learner.observe(Outcome(learner.leader, 0, 0, *times, steps=50))
        learner.observe(Outcome(block.arm, block.ticket, generator.uniform(1, 17), *times, *flags))
        if step % 100 == 0:
            learner.set_context(0, generator.sample(arms, 3))
            DefaultLearner(arms).restore(learner.export())
    assert sum(learner.distribution().values()) == pytest.approx(1)
