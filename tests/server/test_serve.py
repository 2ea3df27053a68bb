"""`pcgbandit serve`: separate jobs, groups, and state that outlives the process."""

import resource
import signal
import stat
import time

import msgpack
import pytest

from pcgbandit_server.service import checkpoint
from pcgbandit_server.service.checkpoint import Checkpoint
from pcgbandit_server.service.core import Core
from pcgbandit_server.store.files import write_whole
from tests.server.clients import BEST, BUILTIN, Client
from tests.support.serving import Slot, connect, default_trace, load, serving


def wait_for(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_by_default_it_listens_on_a_socket_that_only_its_owner_can_use(folder, monkeypatch):
    monkeypatch.setenv("PCGBANDIT_HOME", str(folder))
    socket = folder / "server/socket"
    with serving() as (server, address):
        assert address == f"ipc://{socket}"
        assert not socket.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
        assert Client(address).first_leader() == BUILTIN
        server.send_signal(signal.SIGINT)
        assert server.wait(20) == 0
        assert f"export PCGBANDIT_SERVER={address}" in server.stdout.read()
    assert not socket.exists()


def test_jobs_learn_together_only_in_a_group(serve):
    _, address = serve("--address", "tcp://localhost:*")
    assert Client(address, seed=1).run(500) == Client(address, group="sweep").run(500) == BEST
    assert Client(address, seed=2, group="sweep").first_leader() == BEST
    assert Client(address, group="other").first_leader() == BUILTIN
    assert Client(address).first_leader() == BUILTIN


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_groups_and_running_jobs_outlive_the_server(serve, folder, how):
    def saved_leader():
        core, file = Core(), folder / "state/groups.msgpack"
        if file.exists():
            core.restore(file.read_bytes())
        return msgpack.unpackb(core.handle(newcomer))["plans"][0]["leader"]

    server, address = serve()
    alone, newcomer = Client(address), Client(address, group="sweep").first_report()
    assert alone.run(500) == Client(address, seed=1, group="sweep").run(500) == BEST
    if how == signal.SIGKILL:
        wait_for(lambda: saved_leader() == BEST)
    server.send_signal(how)
    server.wait(20)

    assert serve()[1] == address
    assert Client(address, seed=2, group="sweep").first_leader() == BEST
    alone.socket, alone.job.due = connect(address), 0
    before = len(alone.job.replies)
    alone.run(200)
    assert any(reply.get("resend") for reply in alone.job.replies[before:])
    assert any(reply.get("bandits") for reply in alone.job.replies[before:])
    assert set(alone.job.leading[500:]) == {BEST}


def test_a_damaged_state_is_set_aside(serve, folder):
    (folder / "state").mkdir()
    (folder / "state/groups.msgpack").write_bytes(b"\x83half")
    server, address = serve()
    assert "start afresh" in server.stderr.readline()
    assert (folder / "state/groups.damaged-1.msgpack").read_bytes() == b"\x83half"
    assert Client(address, group="sweep").first_leader() == BUILTIN


def test_a_full_disk_keeps_the_last_save_and_is_tried_again(folder, caplog, monkeypatch):
    def change_and_save():
        core.groups[f"group {core.changes}"] = {}
        core.changes += 1
        store.save_if_due()
        store.writing.result()

    def write_past_a_limit(path, content):
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
        try:
            write_whole(path, content)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    monkeypatch.setattr(checkpoint, "SAVE_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "SAVE_SHARE", float("inf"))
    core = Core()
    store = Checkpoint(folder, core)
    change_and_save()
    intact = store.file.read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with monkeypatch.context() as patch:  # Only the writer meets the limit, not pytest's own files.
        patch.setattr(checkpoint, "write_whole", write_past_a_limit)
        change_and_save()
        change_and_save()
    assert store.file.read_bytes() == intact and caplog.text.count("File too large") == 1
    assert {path.name for path in folder.iterdir()} == {"lock", "groups.msgpack"}
    store.close()
    assert store.file.read_bytes() == core.export() != intact


def test_a_second_server_takes_neither_the_state_nor_the_address(serve, folder):
    _, address = serve()
    with pytest.raises(RuntimeError, match="Another server keeps its state"):
        serve("--address", "tcp://127.0.0.1:*")
    with pytest.raises(RuntimeError, match="already listens"):
        serve("--address", address, "--state", folder / "second")
    assert Client(address).first_leader() == BUILTIN


def test_a_port_in_use_is_explained(serve, folder):
    _, address = serve("--address", "tcp://127.0.0.1:*")
    with pytest.raises(RuntimeError, match=r"Address already in use\. Choose another --address"):
        serve("--address", address, "--state", folder / "second")


def test_two_hundred_jobs_are_all_answered(serve):
    _, address = serve("--address", "tcp://127.0.0.1:*")
    trace = default_trace()
    slots = [Slot(number, connect(address), trace) for number in range(200)]
    while min(slot.job.answered for slot in slots) < 3:
        load(slots, 1e6, 0.1)
    assert all(slot.job.saved for slot in slots)
