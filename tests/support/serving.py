"""A real `pcgbandit serve`, and simulated jobs to load it with."""

import random
import re
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import zmq

from pcgbandit_server.tuning.catalogue import OWN, SYMMETRIC_ARMS
from tests.support.simulated_plugin import SimulatedPlugin
from tests.support.trace import Trace, synthetic

STEPS = 1000  # of a job; then a new job takes its place
STEPS_PER_REPORT = 2


@contextmanager
def serving(*options: object) -> Iterator[tuple[subprocess.Popen[str], str]]:
    """A running `pcgbandit serve` and its address. It is killed at the end of the block."""
    command = [str(Path(sys.executable).with_name("pcgbandit")), "serve", *map(str, options)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        assert server.stdout and server.stderr
        try:
            if not (line := server.stdout.readline()):
                raise RuntimeError(server.stderr.read())
            yield server, line.removeprefix("Listening on ").strip()
        finally:
            server.kill()


def connect(address: str, keys: Path | None = None) -> zmq.Socket:
    """A job's socket."""
    socket = zmq.Context.instance().socket(zmq.DEALER)
    socket.linger = 0
    if keys:
        given = dict(map(bytes.split, keys.read_bytes().splitlines()))
        socket.curve_serverkey = given[b"server"]
        socket.curve_publickey, socket.curve_secretkey = given[b"public"], given[b"secret"]
    socket.connect(address)
    return socket


def resident_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1024


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


class Slot:
    """Runs one job after another on its own connection. Half of the slots are in ten groups."""

    def __init__(self, number: int, socket: zmq.Socket, trace: Trace) -> None:
        self.number, self.socket, self.trace = number, socket, trace
        self.started, self.sent = 0, 0.0
        self._start(random.Random(number).randrange(20, STEPS))  # So they do not end together.

    def _start(self, steps: int) -> None:
        self.started += 1
        group = f"sweep {self.number % 20}" if self.number % 2 else None
        seed = 1000 * self.number + self.started
        self.job, self.steps = SimulatedPlugin(self.trace, seed=seed, group=group), steps

    def send(self) -> None:
        if self.job.step + STEPS_PER_REPORT > self.steps:
            self._start(STEPS)
        for _ in range(STEPS_PER_REPORT):
            self.job.play()
        report = self.job.report(bye=self.job.step + STEPS_PER_REPORT > self.steps)
        self.sent = time.perf_counter()
        self.socket.send(report)

    def receive(self) -> float:
        """Take the reply, and return how long it took."""
        self.job.reply = self.socket.recv()
        latency = time.perf_counter() - self.sent
        self.job.take()
        if error := self.job.replies.pop().get("error"):
            raise RuntimeError(error)
        return latency


def load(slots: list[Slot], rate: float, seconds: float) -> list[float]:
    """Send `rate` reports a second from the slots in turn, and return the latencies.

    Like the plugin, a slot has one report in flight at most.
    """
    idle, waiting = deque(slots), {}
    latencies, sent, start = [], 0, time.perf_counter()
    while (now := time.perf_counter() - start) < seconds or waiting:
        if now > seconds + 10:
            raise TimeoutError(f"{len(waiting)} reports got no reply")
        while idle and sent < rate * min(now, seconds) and now < seconds:
            slot = idle.popleft()
            slot.send()
            waiting[slot.socket], sent = slot, sent + 1
        if not waiting:
            time.sleep(1 / rate)
        for socket, _ in zmq.zmq_poll([(socket, zmq.POLLIN) for socket in waiting], 1):
            idle.append(waiting.pop(socket))
            latencies.append(idle[-1].receive())
    return latencies


def default_trace() -> Trace:
    """All the default arms, up to eight times apart."""
    costs = {arm.name: random.Random(arm.name).uniform(1, 8) for arm in [OWN, *SYMMETRIC_ARMS]}
    return synthetic(list(costs), lambda arm, step: costs[arm], STEPS)
