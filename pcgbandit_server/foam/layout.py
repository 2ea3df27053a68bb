"""Where things lie in an OpenFOAM case."""

import re
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing import read_dictionary

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")


def is_case(folder: Path) -> bool:
    return (folder / "system/controlDict").is_file()


def cases_in(folder: Path) -> list[Path]:
    """The folder itself if it is a case, or else the cases that its Allrun may visit."""
    if is_case(folder):
        return [folder]
    return sorted(file.parents[1] for file in folder.rglob("system/controlDict"))


def application(case: Path) -> str:
    file = case / "system/controlDict"
    name = read_dictionary(file).text("application")
    if not re.fullmatch(r"\w[\w.+-]*", name):
        raise UserError(f"{file} names no solver. Add a line such as `application pimpleFoam;`.")
    return name


def times(case: Path) -> list[Path]:
    """The time folders, earliest first."""
    folders = [path for path in case.iterdir() if NUMBER.fullmatch(path.name) and path.is_dir()]
    return sorted(folders, key=lambda path: float(path.name))


def processors(case: Path) -> list[Path]:
    folders = [path for path in case.iterdir() if re.fullmatch(r"processor\d+", path.name)]
    return sorted(folders, key=lambda path: int(path.name.removeprefix("processor")))


def has_mesh(case: Path) -> bool:
    return any(case.glob("*/polyMesh/faces*")) or any(case.glob("constant/*/polyMesh/faces*"))


def all_regions(case: Path) -> list[str]:
    """The option that makes a utility visit every region, if there are several."""
    return ["-allRegions"] if (case / "constant/regionProperties").exists() else []
