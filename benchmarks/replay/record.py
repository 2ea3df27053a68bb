"""Records what every arm costs in every solve of the small cases, for the replay and the tests.

    python -m benchmarks.replay.record FOLDER [CASE ...]

FOLDER keeps the races, and a case that it holds is not run again.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

from pcgbandit_server.foam.audit import read_audit
from pcgbandit_server.foam.install.installation import ensure_installed
from pcgbandit_server.store.records import Status
from pcgbandit_server.store.runs import read_runs
from pcgbandit_server.tuning.catalogue import DEFAULT_ARMS
from pcgbandit_server.tuning.statistics import Statistics
from tests.support.recorded import TRACES

from .cases import CASES, HARD
from .race import pilot, race


def record(name: str, kept: Path) -> None:
    foam = ensure_installed()
    with tempfile.TemporaryDirectory() as scratch:
        case = CASES[name].prepare(foam, Path(scratch, "case"))
        matrix = pilot(foam, case)
        arms = [arm for arm in DEFAULT_ARMS[True] if arm.config["method"] != "boomeramg"]
        able = [arm.name for arm in arms if not arm.counts(arm.config, matrix, 1).obstacle]
        race(foam, CASES[name], case, {arm: f"arm {arm}; mayRest yes;" for arm in able}, kept)


def write_trace(name: str, kept: Path) -> None:
    """Of the field that takes the built-in arm the most time."""
    (run,) = read_runs(kept)
    records, cpu = run.solves, np.array([audited.cpu for audited in read_audit(kept)])
    streams = [stream for event in run.events for stream in event.get("streams", ())]
    fields, solvers = np.array([s["field"].rsplit(".:", 1) for s in streams])[records["stream"]].T
    builtin = solvers == DEFAULT_ARMS[True][0].name
    field = max({*fields}, key=lambda field: cpu[builtin & (fields == field)].sum())
    base = records[builtin & (fields == field)]

    arms = list(dict.fromkeys(solvers[fields == field].tolist()))
    table = np.full((5, len(arms), len(base)), np.nan, np.float16)
    for index, arm in enumerate(arms):
        chosen = (fields == field) & (solvers == arm)
        its = records[chosen]
        rescue = np.maximum(cpu[chosen] - its["solve"] - its["setup"], 1e-6)
        rescue *= its["status"] > Status.EMPTY
        times = 1e3 * np.array([its["solve"], its["setup"], rescue])
        table[:, index, np.isin(base["step"], its["step"])] = (
            *times,
            its["iterations"],
            its["flags"],
        )

    times = np.unique(base["time"])
    statistics = {
        min(int(np.searchsorted(times, event["time"])), len(times) - 1): {
            key: item[key] for key in Statistics._fields
        }
        for event in run.events
        for item in event.get("statistics", ())
        if item["stream"] == base["stream"][0]
    }
    about = {"format": 1, "arms": arms, "own": streams[base["stream"][0]]["own"]}
    about |= {"statistics": statistics, "hard": name in HARD, "held_out": CASES[name].held_out}
    np.savez_compressed(
        TRACES / name,
        about=json.dumps(about),
        table=table,
        step=base["step"],
        stream=np.unique(base["stream"], return_inverse=True)[1].astype(np.uint8),
        residuals=np.log10(np.maximum([base["initial"], base["target"]], 1e-37)).astype(np.float16),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    options = parser.parse_args()
    for name in options.cases:
        if not (options.folder / name).exists():
            record(name, options.folder / name)
        write_trace(name, options.folder / name)


if __name__ == "__main__":
    main()
