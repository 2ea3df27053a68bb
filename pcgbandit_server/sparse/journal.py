"""A BanditSolver's history and state, in the format that `pcgbandit inspect` reads."""

from pathlib import Path
from typing import Any

import numpy as np

from pcgbandit_server.errors import UserError
from pcgbandit_server.report.results import SCIPY_APPLICATION
from pcgbandit_server.service import memory
from pcgbandit_server.sparse.arms import Arm
from pcgbandit_server.sparse.stream import Stream
from pcgbandit_server.store.records import RECORD, Record
from pcgbandit_server.store.runs import SUMS, RunWriter, store_folder
from pcgbandit_server.store.sampling import Sampler, summed
from pcgbandit_server.store.state import read_learner, state_file, write_learner
from pcgbandit_server.tuning.learner import Block

BATCH = 16
SNAPSHOT_GROWTH = 1.05


class Journal:
    """Holds what has happened since the last save."""

    def __init__(self, arms: dict[str, Arm]) -> None:
        self.arms, self.step = arms, 0
        self.numbers = {name: number for number, name in enumerate(arms)}
        self.records = bytearray()
        self.snapshots: list[tuple[int, int, dict[str, Any]]] = []
        self._due: dict[str, tuple[float, str]] = {}
        self._run: RunWriter | None = None
        self._first = self._written = 0  # The step before the run's first, and its records
        self._sampler, self._left_out = Sampler(), np.empty(0, SUMS)
        self._waiting: list[tuple[Any, ...]] = []

    def add(self, *solve: Any) -> None:
        """Takes `_record`'s arguments. Like the learner's, this work is cheaper in batches."""
        self._waiting.append(solve)
        if len(self._waiting) >= BATCH:
            self._flush()

    def _flush(self) -> None:
        for solve in self._waiting:
            self._record(*solve)
        self._waiting.clear()

    def _record(
        self, stream: Stream, block: Block, result: Any, seconds: float, overhead: float
    ) -> None:
        self.step = step = self.step + 1
        initial, target, final, _, attempts = result
        _, status, flags, iterations, reached, setup, solve = attempts[0]
        unit = initial or 1  # Single precision holds relative residuals, whatever the units
        record = Record._make(
            (
                *(step, step % 2**31, stream.number, self.numbers[block.arm]),
                *(block.ticket, block.probability, initial / unit, min(1e38, target / unit)),
                *(min(1e38, reached / unit), min(1e38, final / unit), iterations),
                *(setup, solve, seconds, overhead, status, flags, 0),
            )
        )
        if self._sampler.keeps(record):
            self.records += RECORD.pack(*record)
        due, leader = self._due.get(stream.name, (0, ""))
        if step >= due or leader != stream.learner.leader:
            self._snapshot(stream)

    def _snapshot(self, stream: Stream) -> None:
        leader, weights = stream.learner.leader, stream.learner.distribution()
        bandit = {"name": stream.name, "streams": [stream.number], "leader": leader}
        bandit |= {"arms": [*self.arms], "probabilities": [weights.get(a, 0.0) for a in self.arms]}
        if assessed := stream.learner.assessment():
            columns = zip(*(assessed.get(arm, (0.0, 0.0, "")) for arm in self.arms), strict=True)
            bandit |= dict(zip(("costs", "deviations", "reasons"), columns, strict=True))
        self.snapshots.append((self.step, len(self.records) // RECORD.size, bandit))
        self._due[stream.name] = (SNAPSHOT_GROWTH * self.step + 5, leader)

    def save(self, folder: Path, streams: dict[str, Stream]) -> None:
        if state_file(folder).exists():
            read_state(folder)  # Refuses to replace an OpenFOAM case's
        self._flush()
        learned = {name: saved for name, s in streams.items() if (saved := s.export())}
        run, sums = self._run, self._sampler.take_sums()
        if not (run and run.folder.is_dir() and run.folder.parent == store_folder(folder)):
            self._first = self.step - len(self.records) // RECORD.size - int(sums["solves"].sum())
            self._run = run = RunWriter(folder, SCIPY_APPLICATION, self._first)
            self._written, self._left_out = 0, np.empty(0, SUMS)
        met = {name: stream for name, stream in streams.items() if stream.shape}
        for stream in met.values():
            self._snapshot(stream)
        run.add_event(
            self.step,
            streams=[{"id": s.number, "key": name, "field": name} for name, s in met.items()],
            statistics=[{"stream": s.number, "rows": s.rows} for s in met.values()],
            arms=[
                {"id": number, "name": name, "config": {"description": arm.description}}
                for number, (name, arm) in enumerate(self.arms.items())
            ],
        )
        run.add_solves(bytes(self.records))
        for step, solves, bandit in self.snapshots:
            stored = self._written + solves
            run.add_event(
                step, solves=stored, omitted=step - self._first - stored, bandits=[bandit]
            )
        if len(sums):
            self._left_out = summed(self._left_out, sums)
            run.set_left_out(self.step, self._left_out)
        run.close()
        self._written += len(self.records) // RECORD.size
        self.records, self.snapshots = bytearray(), []

        content = {"application": SCIPY_APPLICATION, "step": self.step, "streams": learned}
        write_learner(folder, memory.pack(content))


def read_state(folder: Path) -> dict[str, Any]:
    try:
        content = memory.opened(read_learner(folder))
        if content.get("application") != SCIPY_APPLICATION:
            raise ValueError("another program wrote it")
        return content
    except (OSError, ValueError) as error:
        raise UserError(
            f"{state_file(folder)} is not a saved BanditSolver ({error}). "
            "Name another folder, or move it away."
        ) from error
