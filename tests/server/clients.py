"""Simulated jobs that talk to a real server."""

import msgpack

from pcgbandit_server.tuning.catalogue import FAST_ARMS
from pcgbandit_server.tuning.statistics import Statistics
from tests.support.serving import connect
from tests.support.simulated_plugin import SimulatedPlugin
from tests.support.trace import synthetic

BUILTIN, BEST = FAST_ARMS[0].name, "own"
COSTS = {BUILTIN: 1.0, BEST: 0.5, "DIC": 3.0}
TRACE = synthetic(list(COSTS), lambda arm, step: COSTS[arm], 1000)
TRACE.own, TRACE.statistics = "PCG+DIC", {0: Statistics(dominance=0.5)._asdict()}  # worth a trial
PATIENCE_MS = 20_000


class Client:
    def __init__(self, address, keys=None, seed=0, **hello):
        self.socket = connect(address, keys)
        self.job = SimulatedPlugin(TRACE, {"arms": list(COSTS)}, seed, **hello)

    def exchange(self, message):
        self.socket.send(message)
        assert self.socket.poll(PATIENCE_MS), "the server did not answer"
        return self.socket.recv()

    def ask(self, message):
        return msgpack.unpackb(self.exchange(message))

    def run(self, steps):
        """Play some steps, and return the arm that then leads."""
        self.job.run(self.exchange, steps)
        assert not any("error" in reply for reply in self.job.replies)
        return self.job.leading[-1]

    def first_report(self):
        self.job.play()
        return self.job.report()

    def first_leader(self):
        return self.ask(self.first_report())["plans"][0]["leader"]
