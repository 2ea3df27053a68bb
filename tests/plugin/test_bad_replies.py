"""The real plugin against a server that talks nonsense."""

import copy
import math
import random

import msgpack
import pytest

from pcgbandit_server.store.records import Status

DEEP = b"\x91" * 100_000 + b"\x00"
ODD = [None, True, -1, 2**63, 0.5, -1e300, math.nan, math.inf, "", "x" * 3000, b"\xff", [], {}]
ODD += [msgpack.unpackb(DEEP[-20:]), {1: 2}, "#codeStream", msgpack.ExtType(1, b"x")]


def playing(config, **block):
    block = {"ticket": 1, "arm": "bad", "steps": 9, "probability": 1} | block
    plans = [{"stream": 0, "leader": "bad", "blocks": [block]}]
    return lambda reply: reply | {"arms": {"bad": config}, "plans": plans, "save": None}


NONSENSE = {
    "another protocol": (lambda reply: reply | {"protocol": 2}, "speaks protocol 2"),
    "another job": (lambda reply: reply | {"job": "0" * 32}, "another job"),
    "an error": (lambda reply: reply | {"error": "too busy\nTime = 1"}, "too busy Time = 1"),
    "text": (lambda reply: b"HTTP/1.1 400 Bad Request", "not one msgpack"),
    "deep": (lambda reply: DEEP, "within the limits"),
    "a false length": (lambda reply: b"\xdd\xff\xff\xff\xff", "within the limits"),
    "a library": (playing({"method": "own", "libs": "libx.so"}), "'libs'"),
    "a directive": (playing({"method": "stock", "solver": "#calc 1"}), "'#calc 1'"),
    "a NaN cap": (playing({"method": "amg"}, cap=[math.nan, 0]), "'nan'"),
    "a negative cap": (playing({"method": "amg"}, setupCap=-1), "'-1'"),
}


@pytest.mark.parametrize("kind", NONSENSE)
def test_nonsense_costs_one_warning_and_is_never_played(start, serve, kind):
    tamper, cause = NONSENSE[kind]
    server = serve(lambda reply: [tamper(reply)] * 3)
    job = start(PCGBANDIT_SERVER=server.address)
    job.advance_until(lambda: job.trial.warnings)
    job.advance(50)
    trial = job.finish()
    assert len(trial.warnings) == 1 and cause in trial.warnings[0]
    ((_, arm, status),) = trial.endings
    assert arm.startswith("amg") and status == Status.CONVERGED


def places(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from places(node[key])


def spoilt(reply, rng):
    packed = bytearray(msgpack.packb(reply))
    kind = rng.randrange(5)
    if kind == 0:
        return bytes(packed[: rng.randrange(len(packed))])
    if kind == 1:
        packed[rng.randrange(len(packed))] = rng.randrange(256)
        return bytes(packed)
    reply = copy.deepcopy(reply)
    node, key = rng.choice(list(places(reply)))
    if kind == 2:
        del node[key]
    else:
        node[key] = rng.choice(ODD)
    return reply


def test_seeded_damage_to_real_replies(start, serve):
    rng = random.Random(1)

    def tamper(reply):
        # Under an old sequence number, even a reply that is still sound does not end the wait.
        old = reply | {"sequence": 0}
        return [*(spoilt(old, rng) for _ in range(5)), spoilt(reply, rng), reply]

    server = serve(tamper)
    job = start({"randomUniform": "yes", "deterministic": "yes"}, PCGBANDIT_SERVER=server.address)
    job.advance_until(lambda: len(server.reports) > 400, pause=0.002)
    trial = job.finish()
    assert len(trial.warnings) == 1 and len({arm for _, arm, _ in trial.endings}) > 20


def test_a_server_cannot_flood_the_log(start, serve):
    server = serve(lambda reply: [reply | {"notes": ["chatter"] * 100}])
    job = start({"deterministic": "yes"}, PCGBANDIT_SERVER=server.address)
    job.advance(10)
    assert job.finish().log.count("chatter") == 200
