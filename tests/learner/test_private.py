"""The private server as a process, over a real socket."""

import subprocess
import sys
import tempfile
from pathlib import Path

import msgpack
import pytest
import zmq

from pcgbandit_server.tuning.catalogue import FAST_ARMS
from tests.support.simulated_plugin import SimulatedPlugin
from tests.support.trace import synthetic


@pytest.mark.parametrize("end", ["input closes", "terminated"])
def test_it_answers_imports_nothing_heavy_and_cleans_up(end):
    folder = Path(tempfile.mkdtemp())
    command = [
        sys.executable,
        "-EPX",
        "importtime",
        "-m",
        "pcgbandit_server.service.private",
        folder,
    ]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, env={}) as server,
        zmq.Context() as context,
        context.socket(zmq.DEALER) as socket,
    ):
        socket.rcvtimeo, socket.linger = 60_000, 0
        socket.connect(f"ipc://{folder}/socket")

        def ask(message):
            socket.send(message)
            return socket.recv()

        assert "error" in msgpack.unpackb(ask(b"\xc1"))
        trace = synthetic([FAST_ARMS[0].name], lambda arm, step: 1, 5)
        assert SimulatedPlugin(trace, {"arms": list(trace.solve)}).run(ask).saved
        if end == "terminated":
            server.terminate()
            server.wait(60)
        imports = server.communicate(timeout=60)[1].decode()
    assert server.returncode == 0 and not folder.exists()
    assert "zmq" in imports
    assert not [
        name for name in ("numpy", "scipy", "typer", "rich", "dataclasses") if name in imports
    ]
