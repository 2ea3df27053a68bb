"""The server without its transport: one report's bytes in, one reply's bytes out."""

import time
from collections.abc import Callable
from typing import Any

import msgpack

from . import memory
from .job import Job, Undeclared
from .limits import Limits
from .memory import Memory
from .messages import PROTOCOL, Refused, check_report, is_job, unpack

__all__ = ["Core", "Limits"]


class Core:
    """Holds the jobs, and the groups in which they learn together. Not thread-safe."""

    def __init__(
        self, limits: Limits | None = None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.limits, self.clock = limits or Limits(), clock
        self.jobs: dict[str, Job] = {}  # the longest idle first
        self.groups: dict[str, Memory] = {}  # likewise
        self.changes = 0  # rises when `export` has something new

    def handle(self, message: bytes) -> bytes:
        """The reply to a report. Never raises: a bad report gets a reply with `error`."""
        reply: dict[str, Any] = {"protocol": PROTOCOL, "job": "", "sequence": 0}
        try:
            report = unpack(message)
            if is_job(report.get("job")) and type(report.get("sequence")) is int:
                reply["job"], reply["sequence"] = report["job"], report["sequence"]
            check_report(report)
            return msgpack.packb(reply | self._answer(report))
        except Refused as error:
            reply["error"] = str(error)
        except Exception as error:
            # A fault of ours. The job starts afresh with its next report, and the others go on.
            self.jobs.pop(reply["job"], None)
            reply["error"] = f"the server failed with {error!r}"[:200]
        return msgpack.packb(reply)

    def _answer(self, report: dict[str, Any]) -> dict[str, Any]:
        name, now = report["job"], self.clock()
        self.expire()
        job = self.jobs.get(name)
        if job is None:
            if "hello" not in report:
                return {"resend": True}
            if len(self.jobs) >= self.limits.jobs:
                raise Refused(f"the server already holds its limit of {self.limits.jobs} jobs")
            job = Job(name, report["hello"], self.limits, now)
        if report["sequence"] <= job.sequence:
            return {}

        group = self._group(job.hello["group"])
        try:
            reply = job.answer(report, group, now)
        except Undeclared:
            if "hello" in report:
                raise Refused(
                    "the report names a stream or an arm that it does not declare"
                ) from None
            return {"resend": True}
        self.jobs.pop(name, None)
        if not report.get("bye"):
            self.jobs[name] = job
        if group is not None and reply.get("bandits"):
            self.changes += 1
        return reply

    def _group(self, name: str | None) -> Memory | None:
        if not name:
            return None
        group = self.groups[name] = self.groups.pop(name, {})
        if len(self.groups) > self.limits.groups:
            del self.groups[next(iter(self.groups))]
        return group

    def expire(self) -> None:
        """Forget the jobs that have been silent for too long."""
        oldest = self.clock() - self.limits.idle_seconds
        while self.jobs and (job := next(iter(self.jobs.values()))).heard < oldest:
            del self.jobs[job.name]

    def export(self) -> bytes:
        """What the groups have learned. Jobs keep their own state, and bring it after a restart."""
        return memory.pack(self.groups)

    def restore(self, stored: bytes) -> None:
        """Take over an `export`. Raises ValueError, and changes nothing, if it is damaged."""
        groups = list(memory.opened(stored, bounded=False).items())[-self.limits.groups :]
        self.groups = {name: memory.checked(group) for name, group in groups}
