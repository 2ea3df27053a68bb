"""The plugin's side of the protocol, with a trace in place of the solves."""

import random
from collections.abc import Callable
from importlib.util import module_from_spec, spec_from_file_location
from math import inf, log10
from typing import NamedTuple

import msgpack

from pcgbandit_server.service.core import Core
from pcgbandit_server.sparse.bindings import build
from pcgbandit_server.store import records
from pcgbandit_server.store.records import RECORD, Record, Status
from pcgbandit_server.tuning.catalogue import ARMS, FAST_ARMS

from .trace import Trace

SERVER_START = (0.03, 0.15)  # the range of seconds before the first reply
WALL = 3.0  # a step's time over its solves'
REPORT, TRIAL_STEP = 2e-3, 1e-4  # seconds that both sides spend on a report, and on such a step
STALE = 15  # steps after which an unused set-up is built again, if the matrix changes
SETUPS = {name: arm.setup_name() for name, arm in ARMS.items()}
NAMES = list(ARMS)  # as a schedule numbers them


# The plugin's own Schedule, Pace and Backlog. They are compiled here, before any test's clock runs.
_spec = spec_from_file_location("_schedule", build("_schedule"))
client = module_from_spec(_spec)
_spec.loader.exec_module(client)


class Block(NamedTuple):
    """One step of a schedule. Its cap is `base + per_decade * decades`, in seconds."""

    ticket: int
    arm: int
    probability: float = 1.0
    base: float = inf
    per_decade: float = 0.0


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
        self.schedules = [client.Schedule() for _ in self.streams]
        first = "DIC" if self.controls.get("arms") == "paper" else FAST_ARMS[0].name
        for schedule in self.schedules:
            schedule.lead(NAMES.index(first))
        fresh = trace.rebuild.get("ICT-1e-3", [])  # made again for every new matrix
        self.changing = not fresh or sum(map(any, fresh[:9])) > 1
        self.ids = {name: id for id, name in enumerate(trace.solve)}
        self.clock, self.due, self.step = 0.0, random.Random(seed).uniform(*SERVER_START), 0
        self.sequence = self.answered = self.history = 0
        self.pace, self.backlog = client.Pace(), client.Backlog()
        self.urgent, self.fees = False, 0.0
        self.greet, self.reply, self.saved = True, None, None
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
        self.pace.reported()
        self.urgent = False
        report = {"protocol": 1, "job": self.job, "sequence": self.sequence}
        report |= {"answered": self.answered} | msgpack.unpackb(self.backlog.take())
        report["queued"] = [schedule.queued() for schedule in self.schedules]
        if not self.controls.get("deterministic"):
            report["left"] = len(self.trace.asked) - self.step
        if self.greet:
            arms = [{"id": id, "name": name, "config": {}} for name, id in self.ids.items()]
            report |= {"hello": self.hello, "streams": self.streams, "arms": arms}
        if self.statistics:
            report["statistics"] = self.statistics[-1:]
        self.greet, self.statistics = False, []
        return msgpack.packb(report | extra)

    def take(self) -> None:
        """Act on `reply`, if there is one."""
        if self.reply is None:
            return
        reply, self.reply = msgpack.unpackb(self.reply), None
        self.replies.append(reply)
        self.answered, self.greet = reply["sequence"], reply.get("resend", False)
        self.due = self.clock + reply.get("interval", 0)
        self.pace.follow(reply.get("spacing", inf), reply.get("alarm", inf))
        if self.greet:
            self.hello["state"] = self.saved
            self.statistics = [self.latest]
        self.saved = reply.get("save", {}).get("learner", self.saved)
        for plan in reply.get("plans", ()):
            schedule = self.schedules[plan["stream"]]
            schedule.lead(NAMES.index(plan["leader"]))
            for block in plan["blocks"]:
                arm, cap = NAMES.index(block["arm"]), block["cap"] or (inf, 0)
                schedule.add(block["ticket"], arm, block["steps"], block["probability"], *cap[:2])

    @property
    def leaders(self) -> list[str]:
        return [NAMES[schedule.leader] for schedule in self.schedules]

    def play(self) -> None:
        """One time step."""
        if self.step in self.trace.statistics:
            self.latest = {"stream": 0} | self.trace.statistics[self.step]
            self.statistics.append(self.latest)
        if self.controls.get("deterministic"):
            self.due = 0.0
        if self.step in self.trace.remeshed:
            self.history = 0
        cost, solves = 0.0, self.trace.asked[self.step]
        streams = sorted({stream for stream, _, _ in solves})
        blocks = {stream: Block(*self.schedules[stream].next()) for stream in streams}
        if any(block.base < inf for block in blocks.values()):
            self.fees += TRIAL_STEP
        self.played.append(NAMES[blocks[0].arm] if 0 in blocks else self.leaders[0])
        for index, (stream, initial, target) in enumerate(solves):
            schedule = self.schedules[stream]
            record = self._solve(index, stream, initial, target, blocks[stream])
            if record.ticket and record.status > Status.EMPTY:
                schedule.abandon(record.ticket)
                blocks[stream] = Block(0, schedule.leader)
            packed = RECORD.pack(*record)
            self.pace.add(packed, bool(record.ticket) and not schedule.continues(record.ticket))
            self.backlog.add(packed)
            cost += record.seconds
        self.urgent |= self.pace.end_step()
        playing = [self.leaders[0], *(NAMES[block.arm] for block in blocks.values())]
        self.history = self.history + 1 if any(map(_history, playing)) else 0
        self.costs.append(cost + self.fees)
        self.fees = 0.0
        self.leading.append(self.leaders[0])
        self.clock += WALL * cost
        self.step += 1

    def _solve(self, index, stream, initial, target, block) -> Record:
        trace, step, leader = self.trace, self.step, NAMES[self.schedules[stream].leader]
        arm = NAMES[block.arm]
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
        if block.base < inf and initial > target:
            allowed = block.base + block.per_decade * log10(initial / target)
            if solve > allowed:
                done, solve, status = allowed / solve, allowed, Status.CAPPED
                reached, iterations = initial * (reached / initial) ** done, done * iterations
            if status:
                rest = trace.solve[leader][step][index]
        ticket, probability = block.ticket, block.probability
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
