"""From a case's folder to its `Results`."""

import os
from collections import Counter
from pathlib import Path

import numpy as np

from pcgbandit_server.errors import UserError
from pcgbandit_server.store.records import Status
from pcgbandit_server.store.runs import SOLVE, Run, read_runs, run_folders, store_folder

from . import saving, wording
from .merging import Merged, merge
from .results import SCIPY_APPLICATION, Arm, Bandit, Results, RunSummary, Saving


class NoResults(UserError):
    """The folder exists, but no run has stored anything in it yet."""


def load(case: str | os.PathLike[str]) -> Results:
    """Read all of a case's runs. The last may still be going, or have been killed."""
    folder = _find_case(Path(case))
    runs = read_runs(folder)
    for run in runs:
        _check_values(run)
    openfoam = all(run.header.get("application") != SCIPY_APPLICATION for run in runs)
    comparison = saving.read_comparison(folder)
    merged = merge(runs)

    # `compare` times whole fields, so it cannot speak for a bandit that has only part of one.
    fields = {name: {stream[:2] for stream in merged[name].streams} for name in merged}
    shares = Counter(field for own in fields.values() for field in own)
    bandits = []
    for name in merged:
        whole = all(shares[field] == 1 for field in fields[name])
        timed = saving.measured(comparison, fields[name]) if comparison and whole else None
        bandits.append(_bandit(name, merged[name], openfoam, timed))
    bandits.sort(key=lambda bandit: -bandit.seconds)

    return Results(
        case=folder,
        openfoam=openfoam,
        runs=[_summary(run) for run in runs],
        bandits=bandits,
        saving=saving.measured(comparison) if comparison else _estimated_total(bandits),
        comparison=comparison,
    )


def _find_case(path: Path) -> Path:
    if not path.is_dir():
        raise UserError(f"{path} is not a folder. Give the folder of a case that has run.")
    if run_folders(store_folder(path)):
        return path
    inside = path.resolve()
    for case in inside.parents[:3]:  # postProcessing, the store, or a run in it
        if store_folder(case) in (inside / "PCGBandit", inside, inside.parent):
            return _find_case(case)
    nearby = sorted(str(store.parents[1]) for store in path.glob(str(store_folder("*"))))
    advice = "Run the case with `solver PCGBandit;` first."
    raise NoResults(
        f"{path} has no results under postProcessing/PCGBandit. "
        + (f"These cases in it have: {', '.join(nearby[:10])}" if nearby else advice)
    )


def _check_values(run: Run) -> None:
    # One pass over a block of adjacent floats costs what a pass over one field does.
    first, last = SOLVE.fields["probability"][1], SOLVE.fields["status"][1]  # type: ignore[index]
    bits = run.solves.view("<u4").reshape(-1, SOLVE.itemsize // 4)[:, first // 4 : last // 4]
    finite = np.isfinite(bits.view("<f4")).all() and np.isfinite(run.solves["time"]).all()
    if not finite or (run.solves["status"] > max(Status)).any():
        raise run.damaged("a solve's record holds impossible values")


def _summary(run: Run) -> RunSummary:
    start, ranks = run.header.get("startTime", 0.0), run.header.get("ranks", 1)
    if not isinstance(start, int | float) or not isinstance(ranks, int):
        raise run.damaged("its first event is malformed")
    return RunSummary(
        name=run.name,
        application=str(run.header.get("application", "")),
        ranks=ranks,
        isa=str(run.header.get("isa", "")),
        start_time=start,
        end_time=float(run.solves["time"][-1]) if len(run.solves) else start,
        solves=len(run.solves),
        ended=run.ended,
    )


def _bandit(name: str, merged: Merged, openfoam: bool, timed: Saving | None) -> Bandit:
    parts = [part for _, part in merged.records] or [np.empty(0, SOLVE)]
    records = parts[0] if len(parts) == 1 else np.concatenate(parts)
    runs = np.repeat([run for run, _ in merged.records], [len(p) for _, p in merged.records])
    streams = list(merged.streams)

    arms = _arms(merged, records, openfoam)
    leader = arms[merged.arms[merged.leader]]
    own = [i for i, arm in enumerate(arms) if saving.is_own(arm, streams)]
    clocked = not any(stream.deterministic for stream in streams)
    estimate = saving.estimate_own_costs(records, own) if clocked else None
    if estimate and not timed:
        seconds = sum(arm.seconds for arm in arms)
        timed = Saving(float(estimate[0].sum()), seconds, False, estimate[1])

    order = sorted(
        range(len(arms)),
        key=lambda i: (arms[i] is not leader, -arms[i].probability, -arms[i].solves),
    )
    records["arm"] = np.argsort(order)[records["arm"]]
    return Bandit(
        name=name,
        learning=merged.learning,
        leader=leader,
        arms=[arms[i] for i in order],
        streams=streams,
        statistics={key: value for key, value in merged.statistics.items() if key != "stream"},
        history=merged.history,
        records=records,
        record_runs=runs.astype(int),
        own_costs=estimate[0] if estimate else None,
        saving=timed,
        pin=wording.pin_lines(leader, streams) if openfoam else None,
    )


def _arms(merged: Merged, records: np.ndarray, openfoam: bool) -> list[Arm]:
    places = records["arm"].astype(np.intp)

    def by_arm(values: np.ndarray | None) -> list:
        return np.bincount(places, values, len(merged.arms)).tolist()

    solves, seconds, setup = by_arm(None), by_arm(records["seconds"]), by_arm(records["setup"])
    iterations, unfinished = by_arm(records["iterations"]), by_arm(records["status"] > Status.EMPTY)
    costs = by_arm(records["solve"] + saving.recurring_setup(records))
    progress = by_arm(saving.decades(records, "reached"))
    last = merged.history[-1]
    weights = dict(zip(last.arms, last.probabilities, strict=True))
    total = sum(weights.values())
    own = sorted({stream.own for stream in merged.streams if stream.own})
    return [
        Arm(
            name=name,
            description=wording.describe(name, merged.configs.get(name, {}), own, openfoam),
            config=merged.configs.get(name, {}),
            probability=weights.get(name, 0) / total,
            solves=solves[i],
            seconds=float(seconds[i]),
            setup_seconds=float(setup[i]),
            iterations=int(iterations[i]),
            unfinished=int(unfinished[i]),
            seconds_per_decade=costs[i] / progress[i] if progress[i] else None,
        )
        for name, i in merged.arms.items()
    ]


def _estimated_total(bandits: list[Bandit]) -> Saving | None:
    """Bandits without an estimate count as having saved nothing."""
    known = [bandit.saving for bandit in bandits if bandit.saving]
    if not known:
        return None
    ours = sum(bandit.seconds for bandit in bandits)
    basis = known[0].basis
    if len(bandits) > 1:
        basis = f"trials of your own solver in {len(known)} of {len(bandits)} bandits"
    return Saving(ours + sum(part.seconds for part in known), ours, False, basis)
