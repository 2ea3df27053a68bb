"""One run of a solver, as the server sees it: its streams, and the bandits that they share."""

from math import inf
from typing import Any

from ..tuning.catalogue import OWN
from ..tuning.selection import select_arms
from ..tuning.statistics import Statistics
from .limits import Limits
from .memory import Memory
from .messages import Refused
from .naming import bandit_name, signature
from .outcomes import outcomes
from .pacing import Pacing
from .recall import Recall
from .tuner import Tuner, note_lenders

MAX_NOTES = 100  # the plugin refuses a reply with more
MAX_SHOWN = 20_000  # arms in one reply's `bandits`, which then stays well within a message
SHOW_GROWTH, SHOW_STEPS = 0.05, 3  # by which a bandit's run grows between two distributions


class Undeclared(Exception):
    """A report names a stream or an arm whose declaration never arrived."""


class Job:
    """Answers one job's checked reports."""

    def __init__(self, name: str, hello: dict[str, Any], limits: Limits, now: float) -> None:
        self.name, self.limits = name, limits
        self.hello: dict[str, Any] = {
            key: hello.get(key) for key in ("ranks", "isa", "methods", "seed", "group")
        }
        self.tuners: dict[str, Tuner] = {}  # by signature
        self.tuner_of: dict[int, Tuner] = {}  # by stream
        self.streams: dict[int, dict[str, Any]] = {}
        self.arms: dict[int, str] = {}
        self.active: set[int] = set()  # the streams that solved in the last report
        self.sequence, self.heard = 0, now
        self.notes: list[str] = []  # for the next reply
        self.pacing = Pacing()
        self.recall = Recall(hello.get("state"), limits.bandits, self.notes.append)

    def answer(self, report: dict[str, Any], group: Memory | None, now: float) -> dict[str, Any]:
        """The reply's optional keys. `group` is read and written."""
        self.recall.offer(report.get("hello", {}).get("warmStart"))
        news, tuners = self._declare(report), self.tuners.values()
        try:
            found, active, steps = outcomes(report, self.tuner_of, self.arms)
        except KeyError as error:
            raise Undeclared from error
        if group is not None:
            self.recall.consult(tuners, group)
        for tuner, outcome in found:
            tuner.learner.observe(outcome)
        for tuner in tuners:
            tuner.learner.left = report.get("left", inf)
        self.pacing.add(found, steps)

        answered = report.get("answered", 0)
        if answered < self.sequence:  # a reply may have been lost
            news = True
            for tuner in tuners:
                tuner.told = {}
        self.sequence, self.heard = report["sequence"], now
        # A new stream's report comes in the middle of a step, so look one report back as well.
        active, self.active = active | self.active, active
        reply: dict[str, Any] = {}
        if report.get("bye"):
            for tuner in tuners:
                tuner.round.clear()
        else:
            self._plan(reply, active, report.get("queued", []), answered)
            self.pacing.follow(found, steps)  # the plans may have chosen new leaders
            reply |= self.pacing.marks(tuners)
        ends = "hello" in report or bool(report.get("bye"))
        self._show(reply, group, always=news or ends)
        if ends or self.recall.due(tuners, self.pacing.solved):
            reply["save"] = self.recall.save(tuners, self.pacing.solved)
            for tuner in tuners:
                _define(reply, tuner, tuner.learner.leader)
        if self.notes:
            reply["notes"], self.notes[:] = self.notes[:MAX_NOTES], []
        if self.recall.damaged:
            reply["damaged"], self.recall.damaged = True, False
        return reply

    def _declare(self, report: dict[str, Any]) -> bool:
        """Take in arms, streams and statistics, and say whether a stream is new."""
        for arm in report.get("arms", ()):
            self.arms[arm["id"]] = arm["name"]
        statistics = {
            item["stream"]: Statistics(**{key: item[key] for key in item if key != "stream"})
            for item in report.get("statistics", ())
        }
        fresh = [s for s in report.get("streams", ()) if s != self.streams.get(s["id"])]
        for stream in fresh:
            if stream["id"] in self.streams:
                raise Refused(f"stream {stream['id']} was declared in two ways")
            tuner = self.tuners.get(signature(stream))
            tuner = tuner or self._new_tuner(stream, statistics.get(stream["id"]))
            tuner.streams[stream["id"]] = stream["key"]
            self.streams[stream["id"]], self.tuner_of[stream["id"]] = stream, tuner
        for id, item in statistics.items():
            if id not in self.streams:
                raise Undeclared
            tuner = self.tuner_of[id]
            if all(self.streams[id][key] == tuner.example[key] for key in ("region", "field")):
                first = not tuner.regime
                tuner.see(item)
                if first:
                    self.recall.start(tuner)
        return bool(fresh)

    def _new_tuner(self, stream: dict[str, Any], statistics: Statistics | None) -> Tuner:
        if len(self.tuners) >= self.limits.bandits:
            raise Refused(f"a job may have at most {self.limits.bandits} bandits")
        name, controls = bandit_name(stream), stream["controls"]
        taken = {tuner.name for tuner in self.tuners.values()}
        if name in taken and not stream["symmetric"]:
            name += " (asymmetric)"
        if name in taken:
            name += f" ({len(taken) + 1})"

        methods = {"own", *self.hello["methods"]}
        if self.hello["ranks"] == 1 and not isinstance(controls.get("arms"), list):
            methods.discard("boomeramg")  # it would start MPI in a serial run
        try:
            arms = select_arms(
                controls, stream["symmetric"], methods, self.limits.arms, stream["own"]
            )
        except ValueError as error:
            self.notes.append(f"{name} keeps its own solver, because {error}")
            arms = [OWN]
        seed = self.hello["seed"]
        if seed is None:
            seed = 0 if controls.get("deterministic") else self.name
        tuner = Tuner(name, stream, arms, statistics, self.hello, str(seed))
        self.tuners[tuner.signature] = tuner
        if statistics:
            self.recall.start(tuner)
        return tuner

    def _plan(
        self, reply: dict[str, Any], active: set[int], queued: list[int], answered: int
    ) -> None:
        note_lenders(self.tuners.values())
        ahead = self.pacing.ahead(self.tuners.values())
        for tuner in self.tuners.values():
            steps = 1 if tuner.deterministic else ahead
            for plan in tuner.plans(active, queued, steps, self.sequence, answered):
                reply.setdefault("plans", []).append(plan)
                for name in (plan["leader"], *(block["arm"] for block in plan["blocks"])):
                    _define(reply, tuner, name)

    def _show(self, reply: dict[str, Any], group: Memory | None, always: bool) -> None:
        """Add the distributions that are due, the stalest first, and tell the group of them."""
        due = [
            tuner
            for tuner in self.tuners.values()
            if always
            or tuner.round != tuner.shown_round
            or (not tuner.round and tuner.due(tuner.shown, SHOW_GROWTH, SHOW_STEPS))
        ]
        most = MAX_SHOWN // max((len(tuner.arms) for tuner in due), default=1)
        if len(due) > most:
            due = sorted(due, key=lambda tuner: tuner.shown)[:most]
        if due or always:
            steps = self.pacing.steps(reply.get("spacing", 0))
            reply["bandits"] = [tuner.show(1 if tuner.deterministic else steps) for tuner in due]
        if group is not None:
            self.recall.share(due, group)


def _define(reply: dict[str, Any], tuner: Tuner, arm: str) -> None:
    reply.setdefault("arms", {})[arm] = tuner.arms[arm].config
