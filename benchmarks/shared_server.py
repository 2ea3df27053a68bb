"""Loads a real `pcgbandit serve` on loopback with simulated jobs, and reports latency and memory.

python -m benchmarks.shared_server [--jobs 200] [--rate 5000] [--seconds 45] [--keys]
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import quantiles

import zmq

from pcgbandit_server.service.keys import admit
from pcgbandit_server.tuning.catalogue import OWN, SYMMETRIC_ARMS
from tests.support.simulated_plugin import SimulatedPlugin
from tests.support.trace import Trace, synthetic

STEPS = 1000  # of a job; then a new job takes its place
STEPS_PER_REPORT = 2
WINDOWS = 10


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


def _row(title: str, latencies: list[float], seconds: float, cpu: float, megabytes: float) -> None:
    cuts = quantiles(latencies, n=100)
    times = "".join(f"{1e3 * each:9.2f}" for each in (cuts[49], cuts[98], max(latencies)))
    print(f"{title:>7}{len(latencies) / seconds:11.0f}{times}{cpu / seconds:8.0%}{megabytes:7.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--rate", type=float, default=4500, help="reports a second, in all")
    parser.add_argument("--seconds", type=float, default=45)
    parser.add_argument("--keys", action="store_true", help="with CURVE")
    given = parser.parse_args()

    trace, window = default_trace(), given.seconds / WINDOWS
    with tempfile.TemporaryDirectory() as folder:
        keys = admit(Path(folder), "load") if given.keys else None
        options = ["--address=tcp://127.0.0.1:*", f"--state={folder}"]
        with serving(*options, *[f"--keys={folder}"] * given.keys) as (server, address):
            slots = [Slot(n, connect(address, keys), trace) for n in range(given.jobs)]
            print("  until  replies/s   median     99 %  most ms     CPU     MB")
            latencies: list[float] = []
            first, start = cpu_seconds(server.pid), time.perf_counter()
            for number in range(1, WINDOWS + 1):
                before, begun = cpu_seconds(server.pid), time.perf_counter()
                latest = load(slots, given.rate, window)
                latencies += latest
                used = cpu_seconds(server.pid) - before, resident_megabytes(server.pid)
                _row(f"{number * window:g} s", latest, time.perf_counter() - begun, *used)
            used = cpu_seconds(server.pid) - first, resident_megabytes(server.pid)
            _row("all", latencies, time.perf_counter() - start, *used)
            print(f"{sum(slot.started for slot in slots)} jobs, {given.jobs} at a time")


if __name__ == "__main__":
    main()
