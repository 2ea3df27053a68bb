"""From a case's folder to its `Results`."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pcgbandit_server.errors import UserError
from pcgbandit_server.store.runs import MEASURES, SOLVE, RunReader, run_folders, store_folder
from pcgbandit_server.store.sampling import as_sums

from . import saving, wording
from .comparison import read_comparison
from .merging import Merged, merge
from .results import SCIPY_APPLICATION, ArmSummary, Bandit, Results, SampledSolves, Saving
from .shares import read_shares


class NoResults(UserError):
    """The folder exists, but no run has stored anything in it yet."""


def load(
    case: str | os.PathLike[str], run: int | str | None = None, whole_history: bool = True
) -> Results:
    """Read all of a case's runs, or one: 2, "run-0002" or "last". It may still be going.

    Without `whole_history`, only as many distributions are held as the charts need.
    """
    folder = _find_case(Path(case))
    stored = run_folders(store_folder(folder))
    numbers = list(stored) if run is None else [_run_number(run, stored)]
    runs, merged = merge([RunReader(stored[number]) for number in numbers], whole_history)
    openfoam = all(each.application != SCIPY_APPLICATION for each in runs)
    # `compare` timed the first run in its copy of the case.
    comparison = read_comparison(folder) if min(stored) in numbers else None

    # `compare` times whole fields, so it cannot speak for a bandit that has only part of one.
    fields = {name: {stream[:2] for stream in merged[name].streams} for name in merged}
    shares = Counter(field for own in fields.values() for field in own)
    cpu_timed = all(each.wall_seconds is not None for each in runs)  # Both came with format 2.
    bandits = []
    for name in merged:
        whole = all(shares[field] == 1 for field in fields[name])
        timed = saving.measured(comparison, fields[name]) if comparison and whole else None
        bandits.append(_bandit(name, merged[name], openfoam, cpu_timed, timed))
    bandits.sort(key=lambda bandit: -bandit.seconds)

    return Results(
        case=folder,
        openfoam=openfoam,
        runs=runs,
        bandits=bandits,
        saving=saving.measured(comparison) if comparison else _estimated_total(bandits),
        comparison=comparison,
        shares=read_shares(stored[numbers[-1]]),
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


def _run_number(run: int | str, stored: dict[int, Path]) -> int:
    if run == "last":
        return max(stored)
    match = re.fullmatch(r"(?:run-)?([0-9]{1,18})", str(run))
    if not match or int(match[1]) not in stored:
        first, last = min(stored), max(stored)
        choice = f"a number from {first} to {last}" if first < last else str(first)
        raise UserError(f"{stored[first].parent} has no run {run}. Give {choice}, or `last`.")
    return int(match[1])


def _bandit(
    name: str, merged: Merged, openfoam: bool, cpu_timed: bool, timed: Saving | None
) -> Bandit:
    parts, samples = [part for part, _ in merged.parts], [sample for _, sample in merged.parts]
    merged.parts.clear()  # The samples are copied here.
    sample = SampledSolves(
        np.concatenate([np.empty(0, SOLVE), *(each.records for each in samples)]),
        np.repeat([part.run for part in parts], [len(s.records) for s in samples]).astype(int),
        np.concatenate([np.empty(0), *(each.weights for each in samples)]),
    )
    sums = np.concatenate([as_sums(sample.records), *(each.left_out for each in samples)])
    streams = list(merged.streams)

    arms = _arms(merged, sample, sums, openfoam)
    leader = arms[merged.arms[merged.leader]]
    estimate = saving.estimate_own_costs(sample, arms, streams, cpu_timed)
    if estimate and not timed:
        seconds = sum(arm.seconds for arm in arms)
        timed = Saving(float(estimate[0] @ sample.weights), seconds, False, estimate[1])

    def rank(i: int) -> tuple[bool, float, int, float]:
        arm = arms[i]
        return arm is not leader, -arm.probability, -arm.solves, arm.cost or math.inf

    order = sorted(range(len(arms)), key=rank)
    places = np.argsort(order)
    sample.records["arm"] = places[sample.records["arm"]]

    def read() -> Iterator[tuple[int, np.ndarray]]:
        for part in parts:
            for records in part.read():
                records["arm"] = places[records["arm"]]
                yield part.run, records

    return Bandit(
        name=name,
        learning=merged.learning,
        leader=leader,
        arms=[arms[i] for i in order],
        streams=streams,
        statistics={key: value for key, value in merged.statistics.items() if key != "stream"},
        history=merged.history,
        sample=sample,
        own_costs=estimate[0] if estimate else None,
        saving=timed,
        pin=wording.pin_lines(leader, streams) if openfoam else None,
        remark=merged.remark,
        overhead_seconds=float(sums["overhead"].sum()),
        read=read,
    )


def _arms(
    merged: Merged, sample: SampledSolves, sums: np.ndarray, openfoam: bool
) -> list[ArmSummary]:
    def by_arm(rows: np.ndarray, values: np.ndarray) -> list[float]:
        return np.bincount(rows["arm"].astype(np.intp), values, len(merged.arms)).tolist()

    records, totals = sample.records, {name: by_arm(sums, sums[name]) for name in MEASURES}
    costs = by_arm(records, sample.weights * (records["solve"] + saving.recurring_setup(records)))
    progress = by_arm(records, sample.weights * saving.decades(records, "reached"))
    last = merged.history[-1]
    weights = dict(zip(last.arms, last.probabilities, strict=True))
    total = sum(weights.values())
    own = sorted({stream.own for stream in merged.streams if stream.own})
    return [
        ArmSummary(
            name=name,
            description=wording.describe(name, merged.configs.get(name, {}), own, openfoam),
            config=merged.configs.get(name, {}),
            probability=weights.get(name, 0) / total,
            solves=int(totals["solves"][i]),
            seconds=float(totals["seconds"][i]),
            setup_seconds=float(totals["setup"][i]),
            iterations=int(totals["iterations"][i]),
            unfinished=int(totals["unfinished"][i]),
            seconds_per_decade=costs[i] / progress[i] if progress[i] else None,
            cost=merged.estimates.get(name, (None, None))[0],
            deviation=merged.estimates.get(name, (None, None))[1],
            reason="" if totals["solves"][i] else merged.reasons.get(name, ""),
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
        modelled = {part.basis.startswith(saving.MODEL) for part in known}
        sources = ["the learner's model" if each else "trials" for each in sorted(modelled)]
        basis = (
            " and ".join(sources) + f" of your own solver in {len(known)} of {len(bandits)} bandits"
        )
    return Saving(ours + sum(part.seconds for part in known), ours, False, basis)
