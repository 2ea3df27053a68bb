"""The server's core: state, groups, lost messages, limits and malformed reports."""

import math
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import msgpack
import pytest

from pcgbandit_server.bandits.algorithms import ALGORITHMS
from pcgbandit_server.service import memory
from pcgbandit_server.service.core import Core, Limits
from pcgbandit_server.service.limits import MAX_STREAMS
from pcgbandit_server.service.messages import MAX_MESSAGE
from pcgbandit_server.store.records import RECORD, Record
from pcgbandit_server.tuning.catalogue import FAST_ARMS
from pcgbandit_server.tuning.keywords import KEYWORDS
from pcgbandit_server.tuning.statistics import Statistics
from tests.support.simulated_plugin import SimulatedPlugin, replay
from tests.support.trace import synthetic

BUILTIN = FAST_ARMS[0].name
CONTROLS = {"arms": [BUILTIN, "own", "DIC"]}
COSTS = {BUILTIN: 1.0, "own": 0.5, "DIC": 3.0}
TRACE = synthetic(list(COSTS), lambda arm, step: COSTS[arm], 500)
TRACE.own, TRACE.statistics = "PCG+DIC", {0: Statistics(dominance=0.5)._asdict()}  # worth a trial


@pytest.fixture(scope="module")
def learned():
    run = replay(TRACE, CONTROLS)
    assert run.leading[-1] == "own" != run.leading[5]
    return run.saved


def ask(core, report):
    return msgpack.unpackb(core.handle(msgpack.packb(report)))


def first_report(controls=CONTROLS, **hello):
    plugin = SimulatedPlugin(TRACE, controls, **hello)
    plugin.play()
    return msgpack.unpackb(plugin.report())


def leader(reply):
    return reply["plans"][0]["leader"]


def test_the_first_and_last_replies_record_and_save():
    replies = replay(TRACE, CONTROLS).replies
    assert [bandit["name"] for bandit in replies[0]["bandits"]] == ["p"] and "save" in replies[0]
    assert replies[-1]["save"]["choices"] == {"p/0": "own", "p/1": "own"}
    assert replies[-1]["arms"] == {"own": {"method": "own"}}
    assert len(replies) < 125 and sum("save" in reply for reply in replies) < 25


@pytest.mark.parametrize("key", ["state", "warmStart"])
def test_what_was_learned_is_taken_up(learned, key):
    assert leader(ask(Core(), first_report(**{key: learned}))) == "own"


def test_state_from_another_decomposition_is_tried_before_it_leads(learned):
    run = replay(TRACE, CONTROLS, state=learned, ranks=4)
    assert leader(run.replies[0]) == BUILTIN and run.leading[20] == "own"


def test_damaged_state_is_reported_and_not_believed(learned):
    generator = random.Random(0)
    for _ in range(100):
        flipped = bytearray(learned)
        flipped[generator.randrange(len(learned))] ^= 1 << generator.randrange(8)
        for state in (bytes(flipped), learned[: generator.randrange(1, len(learned))]):
            reply = ask(Core(), first_report(state=state))
            assert reply["damaged"] and leader(reply) == BUILTIN
    assert "warmStart is ignored" in ask(Core(), first_report(warmStart=b"x"))["notes"][0]


def test_a_wrong_state_with_a_right_checksum_is_damaged_too(learned):
    state = memory.opened(learned)
    next(iter(state.values()))["learner"]["arms"]["own"][0] = math.nan
    assert ask(Core(), first_report(state=memory.pack(state)))["damaged"]


@pytest.mark.parametrize("keys", [{}, *({"banditAlgorithm": name} for name in ALGORITHMS)])
def test_deterministic_replies_depend_on_neither_clock_nor_job(keys):
    controls, trace = CONTROLS | keys | {"deterministic": True}, TRACE

    def replies(**hello):
        def skewed(message):
            report = msgpack.unpackb(message)
            records = map(Record._make, RECORD.iter_unpack(report["solves"]))
            noisy = [RECORD.pack(*r._replace(seconds=random.random())) for r in records]
            return core.handle(msgpack.packb(report | {"solves": b"".join(noisy)}))

        core, plugin = Core(), SimulatedPlugin(trace, controls, 7, **hello)
        return [reply.get("plans") for reply in plugin.run(skewed, 150).replies]

    plans = replies()
    assert any(plan["blocks"] for some in plans if some for plan in some)
    assert replies(case="1" * 32) == plans


def test_jobs_learn_together_only_in_a_group():
    core = Core()
    early = SimulatedPlugin(TRACE, CONTROLS, 1, group="sweep").run(core.handle, 4)
    teacher = SimulatedPlugin(TRACE, CONTROLS, 2, group="sweep")
    core.clock = lambda: teacher.clock
    teacher.run(core.handle)
    early.urgent = True
    assert early.run(core.handle, 3).leading[-1] == "own"

    restarted = Core()
    restarted.restore(core.export())
    assert core.changes and leader(ask(restarted, first_report(group="sweep"))) == "own"
    assert leader(ask(restarted, first_report(group="other"))) == BUILTIN
    assert leader(ask(restarted, first_report())) == BUILTIN
    with pytest.raises(ValueError, match="damaged"):
        restarted.restore(core.export()[:-1] + b"?")


def test_learning_survives_restarts_and_lost_messages():
    plugin, coin = SimulatedPlugin(TRACE, CONTROLS), random.Random(0)

    def lossy(message):
        reply = core.handle(message) if coin.random() < 0.8 else None
        return reply if coin.random() < 0.8 else None

    for _ in range(2):
        core = Core(clock=lambda: plugin.clock)
        plugin.run(lossy, 250)
    assert any(reply.get("resend") for reply in plugin.replies)
    assert plugin.leading[-1] == "own" and not any("error" in reply for reply in plugin.replies)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ["p"]),
        ({"region": "bottomWater"}, ["p", "bottomWater/p"]),
        ({"symmetric": False}, ["p", "p (asymmetric)"]),
        ({"controls": {"arms": "paper"}}, ["p", "p (2)"]),
        ({"controls": {"residualContext": True}}, ["p", "p (relTol 0)"]),
        ({"controls": {"preconditioner": "joint"}}, ["p", "joint"]),
    ],
)
def test_which_streams_share_a_bandit(changes, expected):
    report = first_report({})
    report["streams"][1] |= changes
    assert [bandit["name"] for bandit in ask(Core(), report)["bandits"]] == expected


@pytest.mark.parametrize(
    ("entry", "fields", "expected"),
    [
        ("(U|k|epsilon)Final", "Ux Uy k epsilon", "U k epsilon"),
        ("U.*", "U.airx U.airy U.waterx", "U.air U.water"),
        ("R", "Rxx Rxy", "R"),
        ("(Yi|h)", "h O2 CH4 H2O.gas CO2.gas", "h Yi Yi.gas"),
        ("Ii", "ILambda_0_0 ILambda_1_0", "Ii"),
        ("s.*", "s1 s2 s10", "s*"),
        ("(v2|T1|T2)", "v2 T1 T2", "v2 T1 T2"),
        (".*", "p pcorr enthalpy", "p pcorr enthalpy"),
    ],
)
def test_like_fields_share_a_bandit_unless_told_to_be_separate(entry, fields, expected):
    for controls, names in (({}, expected), ({"preconditioner": "separate"}, fields)):
        report = first_report(controls) | {"solves": b""}
        report["streams"] = [
            report["streams"][0] | {"id": id, "field": field, "entry": entry}
            for id, field in enumerate(fields.split())
        ]
        assert [bandit["name"] for bandit in ask(Core(), report)["bandits"]] == names.split()


def test_like_fields_resume_from_what_the_first_learned_alone(learned):
    state = {key.replace("'p'", "'Ux'"): entry for key, entry in memory.opened(learned).items()}
    report = first_report(state=memory.pack(state))
    for stream, field in zip(report["streams"], ["Ux", "Uy"], strict=True):
        stream |= {"field": field, "entry": "U"}
    assert [plan["leader"] for plan in ask(Core(), report)["plans"]] == ["own", "own"]


def test_a_state_of_the_first_release_resumes():
    store = Path(__file__).parents[1] / "released/7de759b/case/postProcessing/PCGBandit"
    stored = msgpack.unpackb((store / "state.msgpack").read_bytes())
    report = first_report({"deterministic": True}, state=stored["learner"])
    report["statistics"][0]["rows"] = 150
    reply = ask(Core(), report)
    (entry,) = memory.opened(reply["save"]["learner"]).values()
    assert "starts from what this case learned" in reply["notes"][0]
    assert entry["learner"]["steps"] == 61 + 1


def test_a_remark_says_when_no_choice_matters():
    report = first_report() | solves(step=5, status=1)
    assert "No choice matters" in ask(Core(), report)["bandits"][0]["remark"]
    trace = replace(TRACE, solve=TRACE.solve | {"own": [[0.0039, 0.0066]] * 500})
    assert "hardly matters" in replay(trace, CONTROLS).replies[-1]["bandits"][0]["remark"]
    assert "remark" not in replay(TRACE, CONTROLS).replies[-1]["bandits"][0]


@pytest.mark.parametrize("solve", [5e-4, 1e-6])
def test_a_leader_costs_what_its_rescue_takes_whether_it_stalls_or_sits_out(solve):
    residuals = {"initial": 1, "reached": 1, "target": 1e-6, "final": 1e-6}
    stalled = solves(status=3, iterations=200, solve=solve, setup=0, seconds=1e-3, **residuals)
    (shown,) = ask(Core(), first_report() | stalled)["bandits"]
    assert 1e-3 < shown["costs"][shown["arms"].index(BUILTIN)] < 4e-3


def test_the_arm_that_the_plugin_began_with_is_the_first_leader():
    core, report = Core(), first_report()
    reply = ask(core, report | {"solves": b""})
    assert "plans" not in reply and not reply["save"]["choices"]
    arm = next(arm["id"] for arm in report["arms"] if arm["name"] == "DIC")
    later = {"sequence": 2, "answered": 1} | solves(arm=arm, status=1)
    assert leader(ask(core, report | later)) == "DIC"


def test_streams_with_unequal_queues_are_brought_into_step():
    plans = ask(Core(), first_report({"arms": "paper"}) | {"queued": [0, 1]})["plans"]
    assert len(plans[0]["blocks"]) > 1 and plans[0]["blocks"][1:] == plans[1]["blocks"]


def test_keywords_that_leave_no_arm_keep_the_own_solver_with_a_note():
    reply = ask(Core(), first_report({"static": 40, "arms": "paper"}))
    assert leader(reply) == "own" and "0 to 32" in reply["notes"][0]


def test_new_statistics_call_a_screened_arm_in():
    trace = synthetic([BUILTIN, "cholesky"], lambda arm, step: 1 if arm == BUILTIN else 0.4, 700)
    trace.statistics = {0: Statistics(1e6, 7e6, 1e6, 1e4)._asdict()}
    trace.statistics[500] = Statistics(4000, 18_000, 4000, 4)._asdict()
    leading = replay(trace, {"arms": [BUILTIN, "cholesky"]}).leading
    # They go with the next report, and by then reports are nearly 80 steps apart.
    assert (leading[500], leading[585]) == (BUILTIN, "cholesky")


def test_limits_on_jobs_idleness_groups_bandits_and_arms():
    now = [0.0]
    core = Core(Limits(jobs=2, idle_seconds=10, groups=2, bandits=1, arms=5), lambda: now[0])
    replies = [ask(core, first_report(group=name)) for name in "abc"]
    assert ["error" in reply for reply in replies] == [False, False, True]
    now[0] = 11
    assert "more than 5 arms" in ask(core, first_report({}, group="c"))["notes"][0]
    assert len(core.jobs) == 1 and list(core.groups) == ["b", "c"]
    report = first_report()
    report["streams"][1]["field"] = "T"
    assert "at most 1 bandits" in ask(core, report)["error"] and len(core.jobs) == 1


def test_a_job_may_have_as_many_fields_as_the_plugin_takes_and_resume_them():
    def report(**hello):
        report = first_report({}, **hello)
        stream, fields = report["streams"][0], range(MAX_STREAMS)
        report["streams"] = [stream | {"id": i, "key": f"f{i}", "field": f"f{i}a"} for i in fields]
        report["statistics"] = [report["statistics"][0] | {"stream": i} for i in fields]
        report["solves"] = b"".join(RECORD.pack(*Record(stream=i, solve=1e-3)) for i in fields)
        return report

    first = ask(Core(), report())
    reply = ask(Core(), report(state=first["save"]["learner"]))
    assert len(reply["plans"]) == MAX_STREAMS and "damaged" not in reply
    assert len(reply["notes"]) <= 100 and len(msgpack.packb(reply)) < MAX_MESSAGE


STRETCH = {"stream": 0, "arm": 0, "steps": 900, "setup": 0.0, "seconds": 0.3}


def solves(**fields):
    return {"solves": RECORD.pack(*Record(**fields))}


@pytest.mark.parametrize(
    "changes",
    [
        {"protocol": 2},
        {"protocol": True},
        {"job": "../x"},
        {"sequence": -1},
        {"extra": 1},
        {"queued": [[[[[[[[[0]]]]]]]]]},
        {"queued": [[[]] * 4000] * 1000},
        {"solves": b"x" * 65},
        {"solves": bytes(64 * 16_385)},
        {"solves": bytes(5 << 20)},
        *(
            solves(**{key: x})
            for key in Record._fields[5:15]
            if key != "iterations"
            for x in (-1, math.nan)
        ),
        *({"earlier": [STRETCH | wrong]} for wrong in ({"steps": 0}, {"seconds": -1}, {"arm": 9})),
        solves(time=math.inf),
        solves(status=7),
        solves(stream=9),
        solves(arm=9),
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_a_malformed_report_is_refused_and_leaves_nothing(changes):
    core = Core()
    assert "failed" not in ask(core, first_report() | changes)["error"] and not core.jobs


@pytest.mark.parametrize("key", [key for key, rule in KEYWORDS.items() if "min" in rule])
def test_a_keyword_is_held_to_the_rule_that_the_plugin_applies(key):
    rule, report = KEYWORDS[key], first_report()

    def error(value):
        report["streams"][0]["controls"] = {key: [value] if rule["kind"] == "tune" else value}
        return ask(Core(), report).get("error", "")

    assert not error(rule["min"]) and not error(rule["max"])
    assert key in error(rule["min"] - 1) and key in error(rule["max"] + 1)
    assert (key in error(rule["min"] + 0.5)) == (rule["kind"] == "integer")


def test_a_summed_stretch_counts_as_its_steps():
    report = first_report() | {"earlier": [STRETCH, STRETCH | {"stream": 1}]}
    (entry,) = memory.opened(ask(Core(), report)["save"]["learner"]).values()
    assert entry["learner"]["steps"] == 901


@pytest.mark.parametrize("keys", [{"banditAlgorithm": name} for name in ALGORITHMS])
def test_a_plain_learners_leader_is_its_likeliest_arm(keys):
    trace = synthetic([arm.name for arm in FAST_ARMS], lambda arm, step: 1, 300, noise=0.2)
    replies = replay(trace, {"arms": list(trace.solve)} | keys).replies
    shown = [bandit for reply in replies for bandit in reply.get("bandits", ())]
    assert len(shown) > 3
    for bandit in shown:
        weights = bandit["probabilities"]
        assert weights[bandit["arms"].index(bandit["leader"])] == max(weights)


def test_a_round_of_trials_that_has_left_the_queue_is_shown_as_probabilities():
    core = Core()
    ask(core, first_report())
    (job,) = core.jobs.values()
    (tuner,) = job.tuners.values()
    tuner.round, tuner.queued = Counter(own=2), 0
    assert sum(tuner.show(steps=1)["probabilities"]) == 1


def test_extreme_but_legal_records_are_taken():
    record = solves(time=-1.0, step=-1, initial=3.4e38, target=1e-45, solve=3.4e38, setup=-0.0)
    assert "error" not in ask(Core(), first_report() | record)


def test_no_mangled_report_trips_the_server():
    generator, core = random.Random(0), Core()
    bystander = SimulatedPlugin(TRACE, CONTROLS, 1).run(core.handle, 20)
    good = msgpack.packb(first_report({"numDroptols": 2, "smootherTune": True}))
    junk = [
        None,
        True,
        -1,
        0,
        2**63,
        0.0,
        1e308,
        math.nan,
        "",
        "x" * 300,
        b"x",
        [],
        [1],
        {},
        {"a": 1},
    ]

    def mangle(value):
        if not (isinstance(value, list | dict) and value) or generator.random() < 0.1:
            return generator.choice(junk)
        key = generator.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = mangle(value[key])
        return value

    messages = [good[:n] for n in range(0, len(good), 7)] + [
        b"\x91" * 100_000,
        b"\xdd\xff\xff\xff\xff",
    ]
    messages += [msgpack.packb(mangle(msgpack.unpackb(good))) for _ in range(1500)]
    for message in messages:
        reply = msgpack.unpackb(core.handle(message))
        assert "failed" not in reply.get("error", ""), msgpack.unpackb(message)
        core.jobs.pop(reply["job"], None)
    assert list(core.jobs) == [bystander.job]
