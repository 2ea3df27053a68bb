"""The plugin's side of the protocol, with a trace in place of the solves."""

import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from math import inf, log10

import msgpack

from pcgbandit_server.service.core import Core
from pcgbandit_server.store import records
from pcgbandit_server.store.records import RECORD, Record, Status
from pcgbandit_server.tuning.catalogue import ARMS, FAST_ARMS

from .trace import Trace

SERVER_START = (0.03, 0.15)  # the range of seconds before the first reply
WALL = 3.0  # a step's time over its solves'
REPORT, TRIAL_STEP = 2e-3, 1e-4  # seconds that both sides spend on a report, and on such a step
STALE = 15  # steps after which an unused set-up is built again, if the matrix changes
DETAILED = 3  # steps
SETUPS = {name: arm.setup_name() for name, arm in ARMS.items()}


@dataclass
class Pace:
    """As client/pace.hpp."""

    spacing: float = inf
    alarm: float = inf
    solved: float = 0.0
    excess: float = 0.0
    usual: float = 0.0

    def end_step(self, solves: list[Record], trial_ends: bool) -> bool:
        seconds, setup = sum(r.seconds for r in solves), sum(r.setup for r in solves)
        on_trial = any(r.ticket for r in solves)
        lasting = seconds - sum(r.setup for r in solves if r.flags & records.FIRST_SETUP)
        bargain = trial_ends and lasting < 0.85 * self.usual
        self.usual = self.usual * (not bargain) if on_trial else seconds - setup
        self.solved += seconds
        self.excess = max(self.excess + min(seconds * (not on_trial) / self.alarm, 2) - 1, 0)
        collapsed = not on_trial and seconds - setup > 10 * self.alarm
        return bargain or collapsed or self.excess >= 3 or self.solved >= self.spacing


def backlog(solved: list[Record]) -> dict:
    """A report's `earlier` and `solves`, as client/backlog.cpp makes them."""
    events = {r.step for r in solved if r.ticket or r.flags & 1 or r.status > Status.EMPTY}
    events |= {record.step + 1 for record in solved[-1:]}
    near = {step + offset for step in events for offset in range(-DETAILED, DETAILED + 1)}
    summed = [record for record in solved if record.step not in near]
    earlier = [
        {"stream": stream, "arm": its[-1].arm, "steps": len({record.step for record in its})}
        | {"setup": sum(r.setup for r in its), "seconds": sum(r.seconds for r in its)}
        for stream in {record.stream for record in summed}
        for its in [[record for record in summed if record.stream == stream]]
    ]
    solves = b"".join(RECORD.pack(*record) for record in solved if record.step in near)
    return {"earlier": earlier, "solves": solves[-16384 * RECORD.size :]}


class SimulatedPlugin:
    """A reply takes effect one step after its report, or at once under `deterministic`.

    An arm costs what it cost in its own pinned run. On top of that it pays for its set-up on
    arrival, costs what its twin without history does while the history fills, and obeys caps.
    Each report is charged too.
    """

    def __init__(self, trace: Trace, controls: dict | None = None, seed: int = 0, **hello) -> None:
        self.trace, self.controls = trace, controls or {}
        self.job = random.Random(repr((seed, hello))).randbytes(16).hex()
        offered = ARMS if "arms" in self.controls else trace.solve  # a trace may lack newer ones
        methods = sorted({str(ARMS[arm].config["method"]) for arm in offered})
        self.hello = {"ranks": 1, "isa": "avx2", "methods": methods, "case": "0" * 32}
        self.hello |= {"seed": seed, "group": None, "state": None, "warmStart": None} | hello
        count = 1 + max(stream for solves in trace.asked for stream, _, _ in solves)
        self.streams = [self._stream(id) for id in range(count)]
        self.queues: list[deque] = [deque() for _ in self.streams]
        self.leaders = [FAST_ARMS[0].name] * count
        if self.controls.get("arms") == "paper":
            self.leaders = ["DIC"] * count
        fresh = trace.rebuild.get("ICT-1e-3", [])  # made again for every new matrix
        self.changing = not fresh or sum(map(any, fresh[:9])) > 1
        self.ids = {name: id for id, name in enumerate(trace.solve)}
        self.clock, self.due, self.step = 0.0, random.Random(seed).uniform(*SERVER_START), 0
        self.sequence = self.answered = self.history = 0
        self.pace, self.urgent, self.fees = Pace(), False, 0.0
        self.greet, self.reply, self.saved = True, None, None
        self.records: list[Record] = []
        self.statistics: list[dict] = []
        self.used: dict[str, int] = {}  # the step in which a set-up was last used
        self.played: list[str] = []  # by step
        self.costs: list[float] = []  # by step
        self.leading: list[str] = []  # by step
        self.replies: list[dict] = []

    def _stream(self, id: int) -> dict:
        stream = {"id": id, "key": f"p/{id}", "region": "region0", "field": "p", "entry": f"p{id}"}
        stream |= {"symmetric": True, "tolerance": 1e-7, "relTol": 0.0 if id else 0.01}
        return stream | {"own": self.trace.own, "controls": self.controls}

    def run(self, server: Callable[[bytes], bytes], steps: int | None = None) -> "SimulatedPlugin":
        """Play `steps` more steps, or else all the rest and say goodbye."""
        for _ in range(len(self.trace.asked) - self.step if steps is None else steps):
            self.take()
            if self.step and (self.clock >= self.due or (self.urgent and self.sequence)):
                self.reply = server(self.report())
                if self.controls.get("deterministic"):
                    self.take()
            self.play()
        if steps is None:
            self.take()
            self.reply = server(self.report(bye=True))
            self.take()
        return self

    def report(self, **extra) -> bytes:
        """The next report."""
        self.sequence += 1
        self.fees, self.due = self.fees + REPORT, 0.0  # it asks again until it is answered
        self.pace, self.urgent = Pace(usual=self.pace.usual), False
        report = {"protocol": 1, "job": self.job, "sequence": self.sequence}
        report |= {"answered": self.answered} | backlog(self.records)
        report["queued"] = [sum(block["steps"] for block in queue) for queue in self.queues]
        if not self.controls.get("deterministic"):
            report["left"] = len(self.trace.asked) - self.step
        if self.greet:
            arms = [{"id": id, "name": name, "config": {}} for name, id in self.ids.items()]
            report |= {"hello": self.hello, "streams": self.streams, "arms": arms}
        if self.statistics:
            report["statistics"] = self.statistics[-1:]
        self.greet, self.records, self.statistics = False, [], []
        return msgpack.packb(report | extra)

    def take(self) -> None:
        """Act on `reply`, if there is one."""
        if self.reply is None:
            return
        reply, self.reply = msgpack.unpackb(self.reply), None
        self.replies.append(reply)
        self.answered, self.greet = reply["sequence"], reply.get("resend", False)
        self.due = self.clock + reply.get("interval", 0)
        self.pace.spacing, self.pace.alarm = reply.get("spacing", inf), reply.get("alarm", inf)
        if self.greet:
            self.hello["state"] = self.saved
            self.statistics = [self.latest]
        self.saved = reply.get("save", {}).get("learner", self.saved)
        for plan in reply.get("plans", ()):
            if self.leaders[plan["stream"]] != plan["leader"]:
                plain = (b for b in self.queues[plan["stream"]] if b["ticket"] and not b["cap"])
                self.queues[plan["stream"]] = deque(plain)
            self.leaders[plan["stream"]] = plan["leader"]
            self.queues[plan["stream"]].extend(dict(block) for block in plan["blocks"])

    def play(self) -> None:
        """One time step."""
        if self.step in self.trace.statistics:
            self.latest = {"stream": 0} | self.trace.statistics[self.step]
            self.statistics.append(self.latest)
        if self.controls.get("deterministic"):
            self.due = 0.0
        if self.step in self.trace.remeshed:
            self.history = 0
        blocks = [queue[0] if queue else None for queue in self.queues]
        if any(block and block["cap"] for block in blocks):
            self.fees += TRIAL_STEP
        self.played.append(blocks[0]["arm"] if blocks[0] else self.leaders[0])
        cost, solves = 0.0, self.trace.asked[self.step]
        for index, (stream, initial, target) in enumerate(solves):
            block = blocks[stream]
            record = self._solve(index, stream, initial, target, block)
            self.records.append(record)
            cost += record.seconds
            if block and block["ticket"] and record.status > Status.EMPTY:
                queue, blocks[stream] = self.queues[stream], None
                block.update(ticket=0, arm=self.leaders[stream], probability=1.0, cap=None)
                block["steps"] = block["steps"] if len(queue) > 1 else 0
        for stream in {stream for stream, _, _ in solves}:
            queue = self.queues[stream]
            if queue:
                queue[0]["steps"] -= 1
                if queue[0]["steps"] <= 0:
                    queue.popleft()
        ends = any(block and block["ticket"] and not block["steps"] for block in blocks)
        self.urgent |= self.pace.end_step(self.records[-len(solves) :], ends)
        playing = [self.leaders[0], *(block["arm"] for block in blocks if block)]
        self.history = self.history + 1 if any(map(_history, playing)) else 0
        self.costs.append(cost + self.fees)
        self.fees = 0.0
        self.leading.append(self.leaders[0])
        self.clock += WALL * cost
        self.step += 1

    def _solve(self, index, stream, initial, target, block) -> Record:
        trace, step, leader = self.trace, self.step, self.leaders[stream]
        arm = block["arm"] if block else leader
        flags, twin = records.SAME_MATRIX * bool(index or (step and not self.changing)), arm
        if self.history < _history(arm):
            flags |= records.HISTORY_FILLING
            config = ARMS[arm].config | {"history": 0}
            if step and step not in trace.remeshed:  # else its own history was empty too
                twin = next((name for name in trace.solve if ARMS[name].config == config), arm)
        solve, setup = trace.solve[twin][step][index], trace.rebuild[twin][step][index]
        iterations = trace.iterations[twin][step][index] if trace.iterations else 5
        status = Status.CONVERGED if initial >= target or iterations else Status.EMPTY
        if status:
            setup = 0.0
        elif step in trace.remeshed:
            copied = trace.copies and ARMS[arm].config["method"] == "amg"
            marks = records.FIRST_SETUP | records.TOPOLOGY_SETUP | copied * records.COPIED_SETUP
            flags |= marks * bool(setup)
        elif SETUPS[arm] not in self.used:
            setup, flags = trace.build[arm], flags | records.FIRST_SETUP
        elif (
            step - self.used[SETUPS[arm]] > STALE and self.changing and "reuse" in ARMS[arm].config
        ):
            setup, flags = trace.build[arm], flags | records.REBUILT_SETUP
        if not status:
            self.used[SETUPS[arm]] = step

        reached, rest = target, trace.rescue[twin][step][index] if trace.rescue else 0.0
        if rest:
            status, reached = Status.STALLED, (initial * target) ** 0.5
        if block and block["cap"] and initial > target:
            allowed = block["cap"][0] + block["cap"][1] * log10(initial / target)
            if solve > allowed:
                done, solve, status = allowed / solve, allowed, Status.CAPPED
                reached, iterations = initial * (reached / initial) ** done, done * iterations
            if status:
                rest = trace.solve[leader][step][index]
        ticket, probability = (block["ticket"], block["probability"]) if block else (0, 1.0)
        return Record(
            *(step, step, stream, self.ids[arm], ticket, probability, initial, target, reached),
            *(target, int(iterations), setup, solve, setup + solve + rest, 0.0, status, flags),
        )


def _history(arm: str) -> int:
    return int(ARMS[arm].config.get("history", 0))


def replay(trace: Trace, controls: dict | None = None, seed: int = 0, **hello) -> SimulatedPlugin:
    """A whole run against a server of its own."""
    plugin = SimulatedPlugin(trace, controls, seed, **hello)
    return plugin.run(Core(clock=lambda: plugin.clock).handle)
