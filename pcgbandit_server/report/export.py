"""Results as JSON and CSV."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields
from typing import Any, TextIO

import numpy as np
from msgspec import structs

from pcgbandit_server.errors import UserError
from pcgbandit_server.store.records import Status
from pcgbandit_server.store.runs import SOLVE

from .results import ArmSummary, Results, Saving
from .shares import Shares

JSON_FORMAT = 1
_CHUNK = 10_000  # rows, which as Python objects take 10 MB


def to_json(results: Results) -> dict[str, Any]:
    return {
        "format": JSON_FORMAT,
        "case": str(results.case),
        "ended": results.ended,
        "solves": results.solves,
        "seconds": results.seconds,
        "saving": _saving(results.saving),
        "shares": results.shares and _shares(results.shares),
        "runs": [asdict(run) for run in results.runs],
        "bandits": [
            {
                "name": bandit.name,
                "learning": bandit.learning,
                "leader": bandit.leader.name,
                "pin": bandit.pin,
                "remark": bandit.remark,
                "solves": bandit.solves,
                "seconds": bandit.seconds,
                "overhead_seconds": bandit.overhead_seconds,
                "saving": _saving(bandit.saving),
                "streams": [stream._asdict() for stream in bandit.streams],
                "statistics": bandit.statistics,
                "arms": [asdict(arm) for arm in bandit.arms],
            }
            for bandit in results.bandits
        ],
    }


def _shares(shares: Shares) -> dict[str, Any]:
    return structs.asdict(shares) | {"fields": [structs.asdict(each) for each in shares.fields]}


def _saving(saving: Saving | None) -> dict[str, Any] | None:
    return {"seconds": saving.seconds} | asdict(saving) if saving else None


def write_csv(results: Results, file: TextIO, rows: str = "arms") -> None:
    """One row for each of the `arms`, the `solves`, or the arms in all `distributions`."""
    tables = {"arms": _arms, "solves": _solves, "distributions": _distributions}
    if rows not in tables:
        raise UserError(f"There are no rows called {rows}. Choose from: {', '.join(tables)}.")
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows(tables[rows](results))


def _text(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from taking a name for a formula or a number."""
    risky = isinstance(value, str) and value and not (value[0].isalpha() or value[0] in '_("')
    return f"'{value}" if risky else value


def _arms(results: Results) -> Iterator[Sequence[Any]]:
    first = ["probability", "solves", "seconds"]
    columns = first + [
        f.name for f in fields(ArmSummary) if f.name not in [*first, "name", "config"]
    ]
    yield ["bandit", "arm", *columns]
    for bandit in results.bandits:
        for arm in bandit.arms:
            yield [*map(_text, [bandit.name, arm.name, *(getattr(arm, c) for c in columns)])]


def _distributions(results: Results) -> Iterator[Sequence[Any]]:
    yield ["bandit", "run", "time", "arm", "probability"]
    for bandit in results.bandits:
        for run, time, arms, probabilities in bandit.history:
            total = sum(probabilities)
            for arm, weight in zip(arms, probabilities, strict=True):
                yield [_text(bandit.name), results.runs[run].name, time, _text(arm), weight / total]


def _solves(results: Results) -> Iterator[Sequence[Any]]:
    numbers = [name for name in SOLVE.names or () if name not in ("stream", "arm", "status")]
    yield ["bandit", "run", "region", "field", "entry", "arm", "status", *numbers]

    def look_up(names: list[str], places: np.ndarray) -> list[str]:
        return np.array([_text(name) for name in names], object)[places].tolist()

    for bandit in results.bandits:
        pieces = (
            (run, part[start : start + _CHUNK])
            for run, part in bandit.read()
            for start in range(0, len(part), _CHUNK)
        )
        for run, records in pieces:
            yield from zip(
                [_text(bandit.name)] * len(records),
                [results.runs[run].name] * len(records),
                look_up([stream.region for stream in bandit.streams], records["stream"]),
                look_up([stream.field for stream in bandit.streams], records["stream"]),
                look_up([stream.entry for stream in bandit.streams], records["stream"]),
                look_up([arm.name for arm in bandit.arms], records["arm"]),
                look_up([status.name.lower() for status in Status], records["status"]),
                *(_shortest(records[name]) for name in numbers),
                strict=True,
            )


def _shortest(values: np.ndarray) -> list[Any]:
    """Single precision without the digits that widening it would invent."""
    return (values.astype(str).astype(float) if values.dtype == np.float32 else values).tolist()
