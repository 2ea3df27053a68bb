"""What a command did to a case, or would do in a dry run."""

from dataclasses import dataclass, field

from pcgbandit_server.foam.editing.dictionary import Dictionary
from pcgbandit_server.foam.editing.files import CaseFiles
from pcgbandit_server.foam.editing.regions import DEFAULT_REGION, FINITE_AREA


@dataclass(frozen=True)
class Switched:
    """A solver entry, the solver that it had, and the fields that it is known to serve."""

    region: str
    key: str
    former: str
    fields: tuple[str, ...]
    arm: str = ""


@dataclass
class Plan:
    entries: list[Switched] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    diff: str = ""
    solvers: dict[str, Dictionary] = field(default_factory=dict, repr=False)

    def regions_named(self, region: str) -> list[str]:
        """The regions that a solve may mean: a finite-area mesh reports the default name too."""
        if region not in ("", DEFAULT_REGION):
            return [name for name in self.solvers if name in (region, f"{region}/{FINITE_AREA}")]
        return [name for name in self.solvers if name == DEFAULT_REGION or FINITE_AREA in name]

    def selects(self, region: str, field: str) -> bool:
        """Whether a switched entry serves the solves of `field`, or its final ones."""
        keys = {
            (name, self.solvers[name].key_for(field + ending))
            for name in self.regions_named(region)
            for ending in ("", "Final")
        }
        return any((entry.region, entry.key) in keys for entry in self.entries)

    def describe_files(self, files: CaseFiles, dry_run: bool) -> None:
        self.files = [files.name(path) for path in files.changed()]
        self.diff = files.diff() if dry_run else ""
