"""An icoFoam job that the test paces, and a server whose replies the test writes."""

import os
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

import msgpack
import zmq

from pcgbandit_server.foam.editing import set_entries
from pcgbandit_server.foam.running.process import Outcome
from pcgbandit_server.service.core import Core
from tests.support import trials

PATIENCE = 60


class Job:
    """Its log goes through a small pipe, so it runs only a few steps ahead of the reader."""

    def __init__(self, foam, case, controls, environment):
        switches = "{ fileModificationSkew 0; }"
        controls = {"endTime": "1e6", "OptimisationSwitches": switches, **controls}
        set_entries(case / "system/controlDict", controls)
        self.case, self.lines = case, []
        audited = {"PCGBANDIT_AUDIT": "PCGBandit", "PWD": str(case)}
        self.process = subprocess.Popen(
            ["icoFoam"],
            cwd=case,
            env=foam.environment | trials.STRICT | audited | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            bufsize=1,
            pipesize=4096,
            restore_signals=False,  # Like Python, it then outlives a write past a size limit.
        )

    def advance(self, steps):
        while steps:
            self.lines.append(self.process.stdout.readline())
            assert self.lines[-1], "".join(self.lines[-40:])
            steps -= self.lines[-1].startswith("ExecutionTime")

    def advance_until(self, condition, pause=0.02):
        """In growing strides, since the server's pace follows the time spent in solves."""
        deadline, steps = time.monotonic() + PATIENCE, 5
        while not condition():
            assert time.monotonic() < deadline, "".join(self.lines[-20:])
            self.advance(steps)
            steps = min(steps + 5, 200)
            time.sleep(pause)

    @property
    def trial(self):
        """What it has stored and printed so far."""
        (self.case / "log").write_text("".join(self.lines))
        return trials.Trial(self.case, Outcome("icoFoam", self.case / "log", 0, 0, False))

    def learn(self):
        """Goes on until it has taken a reply that a server sent from now on."""
        known = len(self.trial.events("bandits"))
        self.advance_until(lambda: len(self.trial.events("bandits")) > known)

    def servers(self):
        """Its private server is no child of it, but works in its folder."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                here = (process / "cwd").samefile(self.case)
                if here and b"service.private" in (process / "cmdline").read_bytes():
                    found.append(int(process.name))
        return found

    def edit(self, name, entries):
        file = self.case / "system" / name
        later = file.stat().st_mtime + 100  # OpenFOAM reads only a file that is clearly newer.
        set_entries(file, entries)
        os.utime(file, (later, later))

    def finish(self):
        """Ends it as a user would, and checks that it ends well and soon."""
        self.edit("controlDict", {"stopAt": "noWriteNow"})
        started = time.monotonic()
        self.lines += self.process.stdout.readlines()
        assert self.process.wait() == 0, "".join(self.lines[-40:])
        assert time.monotonic() - started < 8  # A wait for the server would take 10 s.
        trial = self.trial
        assert not trial.missed
        return trial

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


def stat_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return []


def ends(pid):
    deadline = time.monotonic() + PATIENCE
    while stat_of(pid)[:1] not in ([], ["Z"]) and time.monotonic() < deadline:
        time.sleep(0.02)
    return time.monotonic() < deadline


class Server:
    """The real core on loopback. `tamper(reply)` lists what is sent instead: bytes or objects."""

    def __init__(self, tamper=lambda reply: [reply], address="tcp://127.0.0.1:*"):
        self.tamper, self.core, self.reports, self.running = tamper, Core(), [], True
        self.context = zmq.Context()
        self.socket = self.context.socket(zmq.ROUTER)
        self.socket.bind(address)
        self.address = self.socket.last_endpoint.decode()
        self.thread = threading.Thread(target=self.serve, daemon=True)
        self.thread.start()

    def serve(self):
        while self.running:
            if self.socket.poll(50):
                sender, report = self.socket.recv_multipart()
                self.reports.append(msgpack.unpackb(report))
                for reply in self.tamper(msgpack.unpackb(self.core.handle(report))):
                    packed = reply if isinstance(reply, bytes) else msgpack.packb(reply)
                    self.socket.send_multipart([sender, packed])

    def stop(self):
        self.running = False
        self.thread.join()
        self.context.destroy(linger=0)
