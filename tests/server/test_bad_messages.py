"""Seeded bad messages against the real server, while a good job runs beside them."""

import math
import random
import socket

import msgpack
import pytest
import zmq

from pcgbandit_server.service.messages import MAX_MESSAGE, MAX_SOLVES
from pcgbandit_server.store.records import RECORD, Record
from tests.server.clients import BEST, PATIENCE_MS, Client
from tests.support.serving import cpu_seconds, resident_megabytes

REFUSAL_CPU_SECONDS = 0.5  # Far above what one takes, and far below a hang.


def truncated(good, generator):
    return [good[: generator.randrange(len(good))] for _ in range(100)] + [good + b"\0"]


def noise(good, generator):
    return [generator.randbytes(generator.randrange(300)) for _ in range(100)]


def oversized(good, generator):
    report = msgpack.unpackb(good)
    promises = [kind + b"\xff" * 4 for kind in (b"\xc6", b"\xdb", b"\xdd", b"\xdf")]
    changes = [
        {"solves": bytes(RECORD.size * (MAX_SOLVES + 1))},
        {"hello": report["hello"] | {"group": "x" * 201}},
        {"streams": report["streams"][:1] * 1025},
        {"arms": report["arms"][:1] * 4097},
        {"queued": [[[]] * 4000] * 1000},
    ]
    return promises + [msgpack.packb(report | change) for change in changes]


def nested(good, generator):
    head = msgpack.packb(msgpack.unpackb(good) | {"queued": None, "bye": None})[:-1]
    depths = [9, 511, 1025, 1_000_000, *(generator.randrange(10, 3000) for _ in range(10))]
    return [head + level * depth + b"\0" for level in (b"\x91", b"\x81\xa1a") for depth in depths]


def wrongly_typed(good, generator):
    def spoil(value):
        if isinstance(value, list | dict) and value and generator.random() < 0.8:
            key = generator.choice(list(value) if isinstance(value, dict) else range(len(value)))
            value[key] = spoil(value[key])
            return value
        return generator.choice([math.nan, [[None]], {"libs": [None]}, msgpack.ExtType(1, b"x")])

    return [msgpack.packb(spoil(msgpack.unpackb(good))) for _ in range(300)]


def impossible_times(good, generator):
    report = msgpack.unpackb(good)
    first = Record._make(RECORD.unpack_from(report["solves"]))
    records = [
        RECORD.pack(*first._replace(**{key: value}))
        for key in ("setup", "solve", "seconds", "overhead")
        for value in (math.nan, math.inf, -math.inf, -generator.random(), -1e-30)
    ]
    return [msgpack.packb(report | {"solves": report["solves"] + record}) for record in records]


@pytest.mark.parametrize(
    "kind", [truncated, noise, oversized, nested, wrongly_typed, impossible_times]
)
def test_each_is_refused_quickly_and_another_job_does_not_notice(serve, kind):
    server, address = serve("--address", "tcp://127.0.0.1:*")
    bystander, sender = Client(address, group="sweep"), Client(address, seed=1, group="sweep")
    good = sender.first_report()
    for message in kind(good, random.Random(0)):
        before = cpu_seconds(server.pid)
        reply = sender.ask(message)
        assert cpu_seconds(server.pid) - before < REFUSAL_CPU_SECONDS
        assert reply.keys() == {"protocol", "job", "sequence", "error"}, message[:200]
        assert "failed" not in reply["error"], message[:200]
        bystander.run(1)
    assert bystander.run(500) == BEST
    assert not any(reply.get("resend") for reply in bystander.job.replies)
    assert "plans" in sender.ask(good)


def test_what_is_no_single_frame_of_a_legal_size_costs_only_its_own_connection(serve):
    server, address = serve("--address", "tcp://127.0.0.1:*")
    bystander, sender = Client(address), Client(address, seed=1)
    bystander.run(100)
    good, megabytes = sender.first_report(), resident_megabytes(server.pid)

    sender.socket.send_multipart([b"", good], zmq.SNDMORE)
    assert "error" in sender.ask(good)
    with sender.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED) as monitor:
        sender.socket.send(bytes(10 * MAX_MESSAGE))
        assert monitor.poll(PATIENCE_MS)
        sender.socket.disable_monitor()
    generator = random.Random(0)
    for _ in range(20):
        with socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2]))) as raw:
            raw.sendall(generator.randbytes(200))

    assert bystander.run(400) == BEST
    assert resident_megabytes(server.pid) < megabytes + 10


def test_a_client_that_floods_and_never_reads_takes_no_memory_and_starves_nobody(serve):
    server, address = serve()
    bystander, flooder = Client(address), Client(address, seed=1)
    bystander.run(10)
    megabytes, message = resident_megabytes(server.pid), b"\xc1" * 100_000
    for _ in range(10):
        for _ in range(200):
            flooder.socket.send(message, copy=False)
        bystander.run(50)
    assert bystander.run(1) == BEST and resident_megabytes(server.pid) < megabytes + 10


def test_a_name_is_never_a_path(serve, folder):
    server, address = serve()
    for seed, group in enumerate(["../escaped", f"{folder}/escaped", "$(touch escaped)"]):
        assert Client(address, seed=seed, group=group).run(500) == BEST
    server.terminate()
    assert server.wait(20) == 0
    assert {path.name for path in folder.rglob("*")} - {"lock"} == {"state", "groups.msgpack"}
