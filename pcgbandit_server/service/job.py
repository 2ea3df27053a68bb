"""One run of a solver, as the server sees it: its streams, its bandits and the pace of reports."""

from typing import Any

from ..tuning.catalogue import ARMS
from ..tuning.priors import Statistics
from ..tuning.selection import select_arms
from . import memory
from .limits import Limits
from .memory import Memory
from .messages import Refused
from .outcomes import outcomes
from .tuner import Tuner, bandit_name, signature

# Seconds of solving between the reports that no trial or alarm calls for. One costs a millisecond.
LEAST_SPACING, MOST_SPACING = 0.03, 0.6
TRIAL_SPACING = 0.1  # so that one bandit's long round does not hold up the others
EARLY_STEPS = 100  # until then the spacing is less than twice the solving so far
PLAIN_SPACING = 0.04  # the plain learner has no other reports, and learns from every step
LONGEST_INTERVAL = 10.0  # seconds by the clock
SAVE_SPACING, SAVE_SECONDS = 2.0, 30.0  # of solving between saves under one leader
ALARM = 1.25  # times a step's recent cost
MAX_NOTES = 100  # the plugin refuses a reply with more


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
        self.sequence = self.steps = 0
        self.heard = now
        self.step_solve = 0.0  # seconds of solves in a time step
        self.solved = self.solved_at_save = 0.0
        self.reply: dict[str, Any] = {}  # the one being put together
        self.state = self._opened(hello.get("state"), own=True)
        self.warm_start: Memory = {}

    def _note(self, text: str) -> None:
        notes = self.reply.setdefault("notes", [])
        if len(notes) < MAX_NOTES:
            notes.append(text)

    def _opened(self, stored: bytes | None, own: bool) -> Memory:
        try:
            found = memory.checked(memory.opened(stored)) if stored else {}
        except ValueError as error:
            self._damaged(error, own)
            return {}
        return dict(list(found.items())[-self.limits.bandits :])

    def _damaged(self, error: ValueError, own: bool) -> None:
        if own:
            self.reply["damaged"] = True
        else:
            self._note(f"warmStart is ignored, because {error}")

    def answer(self, report: dict[str, Any], group: Memory | None, now: float) -> dict[str, Any]:
        """The reply's optional keys. `group` is read and written."""
        if not self.warm_start and "hello" in report:  # a later entry may be the one that names it
            self.warm_start = self._opened(report["hello"].get("warmStart"), own=False)
        news = self._declare(report)
        try:
            found, active, steps = outcomes(report, self.tuner_of, self.arms)
        except KeyError as error:
            raise Undeclared from error
        if group is not None:
            self._consult(group)
        solved = 0.0
        for tuner, outcome in found:
            tuner.learner.observe(outcome)
            solved += outcome.seconds
        if steps:
            # Trials are dearer than the steps after them, and must not deafen the alarm.
            tried = self.step_solve and any(o.ticket and not tuner.plain for tuner, o in found)
            self.step_solve = min(self.step_solve, solved / steps) if tried else solved / steps
        self.steps, self.solved = self.steps + steps, self.solved + solved

        answered = report.get("answered", 0)
        if answered < self.sequence:  # a reply may have been lost
            news = True
            for tuner in self.tuners.values():
                tuner.told = {}
        self.sequence, self.heard = report["sequence"], now
        reply, self.reply = self.reply, {}
        # A new stream's report comes in the middle of a step, so look one report back as well.
        active, self.active = active | self.active, active
        if not report.get("bye"):
            self._plan(reply, active, report.get("queued", []), answered)
        ends = "hello" in report or bool(report.get("bye"))
        self._show(reply, group, always=news or ends)
        self._save(reply, always=ends)
        return reply

    # ---- Declarations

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
                first = not tuner.regimes
                tuner.see(item)
                if first:
                    self._recall(tuner)
        return bool(fresh)

    def _new_tuner(self, stream: dict[str, Any], statistics: Statistics | None) -> Tuner:
        if len(self.tuners) >= self.limits.bandits:
            raise Refused(f"a job may have at most {self.limits.bandits} bandits")
        name = bandit_name(stream)
        taken = {tuner.name for tuner in self.tuners.values()}
        if name in taken and not stream["symmetric"]:
            name += " (asymmetric)"
        if name in taken:
            name += f" ({len(taken) + 1})"

        methods = {"own", *self.hello["methods"]}
        if self.hello["ranks"] == 1 and not isinstance(stream["controls"].get("arms"), list):
            methods.discard("boomeramg")  # it would start MPI in a serial run
        try:
            arms = select_arms(stream["controls"], stream["symmetric"], methods, self.limits.arms)
        except ValueError as error:
            self._note(f"{name} keeps its own solver, because {error}")
            arms = [ARMS["own"]]
        seed = self.hello["seed"]
        if seed is None:
            seed = 0 if stream["controls"].get("deterministic") else self.name
        tuner = Tuner(name, stream, arms, statistics, self.hello, str(seed))
        self.tuners[tuner.signature] = tuner
        if statistics:
            self._recall(tuner)
        return tuner

    def _recall(self, tuner: Tuner) -> None:
        """Resume, or else start warm."""
        own = tuner.signature in self.state
        entry = (self.state if own else self.warm_start).get(tuner.signature)
        try:
            if entry:
                tuner.restore(entry)
                self._note(
                    f"{tuner.name} starts from what {'this' if own else 'another'} case learned"
                )
            elif self.warm_start:
                self._note(f"the warmStart case has no bandit like {tuner.name}")
        except ValueError as error:
            self._damaged(error, own)

    def _consult(self, group: Memory) -> None:
        for tuner in self.tuners.values():
            entry = group.get(tuner.signature)
            if entry and entry is not tuner.shared and tuner.regimes and not tuner.deterministic:
                tuner.shared = entry
                try:
                    tuner.restore(entry)
                except ValueError:
                    del group[tuner.signature]

    # ---- The reply

    def _spacing(self) -> float:
        if any(tuner.plain for tuner in self.tuners.values()):
            return min(0.1 * self.solved, PLAIN_SPACING)
        growth = 2 * min(self.steps / EARLY_STEPS, 1)
        return min(max(growth * self.solved, LEAST_SPACING), MOST_SPACING)

    def _plan(
        self, reply: dict[str, Any], active: set[int], queued: list[int], answered: int
    ) -> None:
        tuners = self.tuners.values()
        spacing = self._spacing()
        steps = int(min(spacing / max(self.step_solve, 1e-5), 500))
        plans = []
        for tuner in tuners:
            ahead = 1 if tuner.deterministic else 3 + 2 * steps
            for plan in tuner.plans(active, queued, ahead, self.sequence, answered):
                plans.append(plan)
                for name in (plan["leader"], *(block["arm"] for block in plan["blocks"])):
                    reply.setdefault("arms", {})[name] = tuner.arms[name].config
        if plans:
            reply["plans"] = plans
        if any(queued) or any(plan["blocks"] for plan in plans):
            spacing = min(spacing, TRIAL_SPACING)
        reply["interval"], reply["spacing"] = LONGEST_INTERVAL, spacing
        if self.step_solve:
            reply["alarm"] = min(max(ALARM * self.step_solve, 1e-6), 1e6)

    def _show(self, reply: dict[str, Any], group: Memory | None, always: bool) -> None:
        """Add the distributions that are due, and tell the group what is new."""
        tuners = self.tuners.values()
        shown = [tuner for tuner in tuners if always or tuner.due(tuner.shown, 0.05, 3, 200)]
        if shown or always:
            reply["bandits"] = [tuner.show() for tuner in shown]
        if group is not None:
            for tuner in shown:
                room = tuner.signature in group or len(group) < self.limits.bandits
                if room and tuner.learner.steps and not tuner.deterministic:
                    group[tuner.signature] = tuner.shared = tuner.export()

    def _save(self, reply: dict[str, Any], always: bool) -> None:
        """Add the state when it is due."""
        tuners, unsaved = self.tuners.values(), self.solved - self.solved_at_save
        due = unsaved > SAVE_SPACING and any(t.due(t.saved, 0.25, 20, 1000) for t in tuners)
        due |= any(tuner.saved[1] not in ("", tuner.learner.leader) for tuner in tuners)
        if not (always or due or unsaved > SAVE_SECONDS):
            return
        self.solved_at_save = self.solved
        choices: dict[str, str] = {}
        for tuner in tuners:
            leader = tuner.learner.leader
            tuner.saved = (tuner.learner.steps, leader)
            if tuner.regimes:
                self.state.pop(tuner.signature, None)
                self.state[tuner.signature] = tuner.export()
            choices |= dict.fromkeys(tuner.streams.values(), leader)
            reply.setdefault("arms", {})[leader] = tuner.arms[leader].config
        self.state = dict(list(self.state.items())[-self.limits.bandits :])
        reply["save"] = {"choices": choices, "learner": memory.pack(self.state)}
