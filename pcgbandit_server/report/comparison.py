"""What `pcgbandit compare` measured, as comparison.json stores it (docs/formats.md)."""

from enum import StrEnum
from pathlib import Path

import msgspec
from msgspec import Struct, field, structs

from pcgbandit_server.store.files import write_whole
from pcgbandit_server.store.runs import store_folder

from .shares import Seconds, Shares, read_json

FORMAT = 2
COMPARISON_FILE = "comparison.json"
OWN, OURS, SECOND = "own", "PCGBandit", "second"


class Agreement(StrEnum):
    """How our difference from the own solver stands to that between two stock solvers."""

    WITHIN = "within"
    BEYOND = "beyond"
    UNKNOWN = "unknown"


class Difference(Struct, frozen=True):
    """Over the cells of one field. Both sizes are None if the meshes differ."""

    field: str
    largest: float | None
    relative: float | None
    """The 2-norm of the difference, over the larger 2-norm of the two fields."""
    spread: float | None = None
    """The same between the own and the second stock solver."""
    agreement: Agreement = Agreement.UNKNOWN


class FieldSeconds(Struct, frozen=True):
    region: str
    field: str
    own: Seconds
    ours: Seconds = msgspec.field(name=OURS)


class Sample(Struct, frozen=True, rename="camel"):
    """One run: its compared solves and the whole of it, by the clock and in CPU time."""

    solves: Seconds
    solves_cpu: Seconds
    run: Seconds
    run_cpu: Seconds


class History(Struct, frozen=True):
    """One quantity over time. Each side's curve is its times and its values."""

    group: str
    name: str
    curves: dict[str, tuple[list[float], list[float]]]


class Comparison(Struct, frozen=True, rename="camel", kw_only=True):
    """Each dict is by side. Format 1 ends with `differences`."""

    format: int = FORMAT
    case: str = ""
    steps: dict[str, list[Seconds]]
    """Seconds in the compared solves, step by step."""
    field_seconds: list[FieldSeconds] = field(name="fields", default_factory=list)
    run_seconds: dict[str, Seconds] = field(default_factory=dict)
    missed: dict[str, int] = field(default_factory=dict)
    differences: list[Difference] = field(default_factory=list)
    solvers: dict[str, str] = field(default_factory=dict)
    solves: dict[str, int] = field(default_factory=dict)
    steps_taken: dict[str, int] = field(default_factory=dict)
    last_times: dict[str, str] = field(default_factory=dict)
    ranks: int = 1
    busy: bool = False
    """If so, all seconds outside `samples` are CPU time."""
    samples: dict[str, list[Sample]] = field(default_factory=dict)
    shares: dict[str, Shares] = field(default_factory=dict)
    histories: list[History] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    failure: str = ""
    """Which copy diverged or failed, and how."""

    def __post_init__(self) -> None:
        for sides in (self.steps, self.samples or self.steps, self.shares or self.steps):
            if not {OWN, OURS} <= sides.keys():
                raise ValueError(f"{OWN} or {OURS} is missing")
        if not all(self.samples.values()):
            raise ValueError("a side has no samples")
        if any(len(x) != len(y) for each in self.histories for x, y in each.curves.values()):
            raise ValueError("a curve has not one value for each time")

    @property
    def fields(self) -> dict[tuple[str, str], tuple[float, float]]:
        """By region and field, the seconds of the own solver and of ours."""
        return {(each.region, each.field): (each.own, each.ours) for each in self.field_seconds}


def read_comparison(case: Path) -> Comparison | None:
    stored = read_json(store_folder(case) / COMPARISON_FILE, Comparison, FORMAT)
    return stored and structs.replace(stored, case=stored.case or case.resolve().name)


def write_comparison(case: Path, comparison: Comparison) -> None:
    write_whole(store_folder(case) / COMPARISON_FILE, msgspec.json.encode(comparison) + b"\n")
