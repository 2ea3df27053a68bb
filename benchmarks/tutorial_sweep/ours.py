"""Runs a cached tutorial with PCGBandit, and keeps the verdict."""

import hashlib
import json
import shutil
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from benchmarks.entries import used_entries
from benchmarks.tutorial_sweep import yardstick
from benchmarks.tutorial_sweep.runs import Run, run
from benchmarks.tutorial_sweep.stock import Cached
from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.install.installation import Installation
from pcgbandit_server.store.files import write_whole
from tests.support import trials

# The limit on our run: this many times the CPU time of the own solvers' run, plus these seconds.
PATIENCE, PATIENCE_SECONDS = 2, 4
# A cached stock time may be this many times too long, if other work shared the caches with it.
LOAD_FACTOR = 2


@dataclass(frozen=True)
class Verdict:
    name: str
    steady: bool
    broken: dict[str, str]  # rule: figures
    own_seconds: float
    our_seconds: float
    cpu: float


@dataclass(frozen=True)
class Pass:
    """One way to run PCGBandit. Its verdicts are kept until the library or the options change."""

    foam: Installation
    symmetric_only: bool
    keys: dict[str, str]

    def file(self, cached: Cached) -> Path:
        options = repr((self.symmetric_only, self.keys)).encode()
        digest = hashlib.sha256(self.foam.library.read_bytes() + options).hexdigest()[:12]
        return cached.folder / f"verdict-{digest}.json"

    def verdict(self, cached: Cached) -> Verdict | None:
        file = self.file(cached)
        return Verdict(**json.loads(file.read_text())) if file.exists() else None

    def play(self, cached: Cached) -> None:
        own, second = (Run.load(cached.folder / label) for label in ("own", "second"))
        entries = [key for _, key, _ in trials.iterative_entries(cached.meshed)]
        if self.symmetric_only:
            used = used_entries(cached.meshed, own.symmetric)
            entries = [each.key for each in used if each.symmetric]
        if not entries:
            return
        try:
            case = cached.copy("ours", self.keys, entries)
        except UserError as error:
            verdict = Verdict(cached.name, cached.steady, {"end": str(error)}, 0, 0, 0)
        else:
            verdict = self._judge(cached, case, own, second)
        write_whole(self.file(cached), json.dumps(asdict(verdict), indent=1).encode())

    def _judge(self, cached: Cached, case: Path, own: Run, second: Run) -> Verdict:
        limit = PATIENCE * own.cpu + PATIENCE_SECONDS
        ours = run(self.foam, case, limit)
        cpu = ours.cpu
        if not ours.failure and yardstick.too_slow(own.seconds / LOAD_FACTOR, ours.seconds):
            again = run(self.foam, cached.copy("again"), limit)  # A close call: time stock afresh.
            shutil.rmtree(cached.folder / "again")
            own, cpu = replace(own, seconds=again.seconds), cpu + again.cpu
        fields = yardstick.compare_fields(cached.folder / "own", cached.folder / "second", case)
        broken = yardstick.judge(own, second, ours, fields)
        return Verdict(cached.name, cached.steady, broken, own.seconds, ours.seconds, cpu)
