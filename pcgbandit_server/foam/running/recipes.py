"""The bundled cases, and how a name or a path becomes something to run."""

import dataclasses
import difflib
import shutil
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pcgbandit_server.bundled_files import bundled
from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.install.installation import Installation
from pcgbandit_server.foam.running.case import Case

FORMAT = 1
NEAR_NAME = 0.75  # difflib's ratio: about one letter in four may differ in a misspelling.


@dataclass(frozen=True)
class Recipe:
    """The keys of a file in cases/. docs/contributing.md describes them."""

    name: str
    sources: list[Path]
    description: str = ""
    resolution: float = 1.0
    end_time: float | None = None
    full_end_time: float | None = None
    files: dict[str, str] = field(default_factory=dict)
    edits: dict[str, dict[str, str]] = field(default_factory=dict)
    mesh: list[list[str]] = field(default_factory=list)
    note: str = ""
    bundled: bool = False


def bundled_recipes() -> dict[str, dict[str, Any]]:
    """The content of each file in cases/, by name."""
    files = sorted(bundled("cases").glob("*.toml"))
    return {file.stem: tomllib.loads(file.read_text(encoding="utf-8")) for file in files}


def find_recipe(foam: Installation, source: str | Path | Recipe) -> Recipe:
    """Take a string as a bundled case, else as a folder, else as a tutorial's relative path."""
    if isinstance(source, Recipe):
        return source
    known = bundled_recipes()
    if isinstance(source, str) and source in known:
        recipe = _load(foam, source, known[source])
        if Case(Path(source)).exists:
            note = f"This is the bundled {source}. For the folder of that name, write ./{source}"
            return dataclasses.replace(recipe, note=f"{recipe.note} {note}".strip())
        return recipe
    folder = find_folder(source, foam.tutorials)
    return Recipe(folder.name, [folder])


def find_folder(source: str | Path, tutorials: Path | None) -> Path:
    """The case at a path, or else at that path among the tutorials."""
    path = Path(source).expanduser()
    candidates = [path, tutorials / path] if tutorials else [path]
    folder = next((each for each in candidates if source and each.is_dir()), None)
    if folder is None:
        known = bundled_recipes()
        nearest = difflib.get_close_matches(str(source), known, 1, NEAR_NAME)
        raise UserError(
            f"{str(source)!r} is not a bundled case, a folder or an installed tutorial."
            + "".join(f" Did you mean {name}?" for name in nearest)
            + f"\nThe bundled cases are {', '.join(known)}."
        )
    if not Case(folder).exists and not (folder / "Allrun").is_file():
        raise UserError(
            f"{folder} is not an OpenFOAM case: it has neither system/controlDict nor Allrun. "
            "Name the folder that holds one of them."
        )
    return folder.resolve()


def _load(foam: Installation, name: str, keys: dict[str, Any]) -> Recipe:
    if keys.pop("format") != FORMAT:
        raise UserError(f"cases/{name}.toml is not in format {FORMAT}. Reinstall PCGBandit.")
    if foam.openfoam.org and keys["tutorials"]:
        if "org_tutorials" not in keys:
            raise UserError(
                f"{name} is made from a tutorial of openfoam.com. With OpenFOAM "
                f"{foam.openfoam.version}, take pitzDaily, a case of your own, or one of its "
                "tutorials, such as incompressibleFluid/cavity."
            )
        keys["tutorials"] = keys["org_tutorials"]
    keys.pop("org_tutorials", None)
    fallback = keys.pop("fallback", {})
    needed = fallback.pop("unless_installed", [])
    if not all(shutil.which(each, path=foam.environment["PATH"]) for each in needed):
        shared, own = keys.get("edits", {}), fallback.get("edits", {})
        edits = {file: shared.get(file, {}) | own.get(file, {}) for file in shared | own}
        keys |= fallback | {"edits": edits}
    sources = [foam.tutorials / folder for folder in keys.pop("tutorials")]
    if missing := [folder for folder in sources if not folder.is_dir()]:
        raise UserError(
            f"{name} is made from the tutorial {missing[0]}, which is not there. "
            "Install OpenFOAM's tutorials, and set FOAM_TUTORIALS to their folder."
        )
    return Recipe(name, sources, bundled=True, **keys)
