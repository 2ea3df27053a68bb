"""The default learner behind the server's core, on the costs that real runs recorded."""

from collections import Counter
from statistics import median

import msgpack
import pytest

from pcgbandit_server.service.core import Core
from pcgbandit_server.store.records import RECORD, Record
from tests.support.changes import solves_to_lead
from tests.support.recorded import load_trace
from tests.support.simulated_plugin import SimulatedPlugin, replay


def ratio(name, runs):
    trace = load_trace(name)
    return median(sum(run.costs) for run in runs) / trace.total(trace.best())


@pytest.mark.parametrize("name", ["rough", "roughDrifting", "strip", "switching", "rough3D"])
def test_a_far_better_arm_is_found(name):
    trace = load_trace(name)
    assert trace.total("amg-history") > 2 * trace.total(trace.best())
    assert ratio(name, [replay(trace, seed=seed) for seed in range(3)]) < 1.25


@pytest.mark.parametrize("name", ["boxTurb32", "pitzDaily"])
def test_learning_costs_little_where_the_built_in_arm_is_right(name):
    assert ratio(name, [replay(load_trace(name), seed=seed) for seed in range(3)]) < 1.05


def test_an_exact_incomplete_factor_leads_on_to_a_sparser_one():
    run = replay(load_trace("islands"))
    assert run.leading[200] in ("ICT-1e-2", "ICT-1e-2.5") and run.sequence < 10


def test_a_mesh_that_keeps_changing_gets_the_quick_set_up_without_a_trial():
    run = replay(load_trace("damBreak3D"))
    assert all("plain" in arm for arm in run.played[4:])


def test_a_rival_that_grows_cheaper_unseen_comes_to_lead():
    assert median(solves_to_lead(load_trace("pitzDaily"), s, False) for s in range(3)) < 1000


def test_time_lost_to_another_process_changes_no_choice():
    def busy(message):
        """A third of the solves also wait for a time slice."""
        report = msgpack.unpackb(message)
        records = map(Record._make, RECORD.iter_unpack(report["solves"]))
        slow = [r._replace(seconds=r.seconds + 0.004 * (r.step % 3 == 0)) for r in records]
        solves = b"".join(RECORD.pack(*record) for record in slow)
        return core.handle(msgpack.packb(report | {"solves": solves}))

    core, trace = Core(), load_trace("pitzDaily")
    run = SimulatedPlugin(trace).run(busy)
    best = trace.total(trace.best())
    assert all(trace.total(leader) < 1.03 * best for leader in set(run.leading))


@pytest.mark.parametrize("name", ["pitzDaily", "rough", "porousDamBreak"])
def test_the_probabilities_shown_are_those_played(name):
    trace, shown, played = load_trace(name), Counter(), Counter()
    for seed in range(4):
        plugin, core, entry = SimulatedPlugin(trace, seed=seed), Core(), None
        for _ in trace.asked:
            known = len(plugin.replies)
            plugin.run(core.handle, 1)
            for reply in plugin.replies[known:]:
                entry = reply.get("bandits", [entry])[-1]
            if entry:
                shown.update(dict(zip(entry["arms"], entry["probabilities"], strict=True)))
                played[plugin.played[-1]] += 1
    assert shown.total() == pytest.approx(played.total())
    assert sum(abs(shown[arm] - played[arm]) for arm in shown) / 2 < 0.04 * played.total()


def test_the_estimates_cover_the_true_costs_and_say_why_an_arm_was_not_tried():
    trace = load_trace("pitzDaily")
    run = replay(trace)
    last = run.replies[-1]["bandits"][0]
    costs, deviations, reasons = (
        dict(zip(last["arms"], last[key], strict=True))
        for key in ("costs", "deviations", "reasons")
    )
    for arm in ("own", "amg-light-history", "amg-plain", "DIC"):
        error = costs[arm] / costs[last["leader"]] * trace.total(last["leader"]) / trace.total(arm)
        assert max(error, 1 / error) <= 1.001 * 2.72 ** (2.5 * deviations[arm])
    assert {arm for arm in reasons if not reasons[arm]} == set(run.played)
