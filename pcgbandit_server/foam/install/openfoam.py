"""Finds the user's active OpenFOAM, or provisions conda-forge's."""

import os
import platform
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.install import conda
from pcgbandit_server.foam.install.home import home

VERSION = "2412"
OLDEST = 2112  # Before it, the solver tables and error handling that the plugin uses differ.
PROVISIONED = f"openfoam-{VERSION}"
# conda-forge's package puts three things where its own binaries and wmake do not look.
MENDS = {
    "lib/sys-mpich": "mpich-3.3",  # Without it every parallel run gets the dummy Pstream.
    "src": f"include/OpenFOAM-{VERSION}/src",
    "bin/cpp": conda.TOOL_PREFIX + "cpp",
}


@dataclass(frozen=True)
class OpenFOAM:
    """One openfoam.com installation."""

    root: Path
    version: str
    options: str  # Such as linux64GccDPInt32Opt: compiler, precision and label size.
    sources: Path
    tutorials: Path
    variables: dict[str, str]  # What the current environment lacks, apart from search paths.
    provisioned: bool

    @property
    def from_conda(self) -> bool:
        return (self.root / "conda-meta").is_dir()


def find_openfoam() -> OpenFOAM:
    """Return the active installation; with none active, download one the first time."""
    active = os.environ.get("WM_PROJECT_DIR")
    if active and Path(active).resolve() != home() / PROVISIONED:
        return _describe(Path(active), {}, provisioned=False)
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise UserError(
            "No OpenFOAM is active, and conda-forge builds it only for Linux on x86-64. Source "
            "the etc/bashrc of an openfoam.com installation, or use `pcgbandit run --docker`."
        )
    specs = (f"openfoam={VERSION}", *conda.COMPILER, *conda.LIBRARIES)
    root = conda.provision(PROVISIONED, specs, MENDS)
    return _describe(root, _activate(root), provisioned=True)


def _activate(root: Path) -> dict[str, str]:
    """OpenFOAM's variables only: the rest of a conda activation would change the user's CFLAGS."""
    script = root / "etc/conda/activate.d/openfoam_activate.sh"
    listing = subprocess.check_output(
        ["/bin/sh", "-c", '. "$0" && env -0', script],
        env={"CONDA_PREFIX": str(root), "PATH": os.defpath},
    )
    pairs = (entry.partition("=") for entry in os.fsdecode(listing).split("\0"))
    variables = {name: value for name, _, value in pairs if name.startswith(("WM_", "FOAM_"))}
    return variables | {
        "FOAM_TUTORIALS": str(root / "tutorials"),
        "GXX": str(root / "bin" / f"{conda.TOOL_PREFIX}g++"),
    }


def _describe(root: Path, variables: dict[str, str], provisioned: bool) -> OpenFOAM:
    environment = {**os.environ, **variables}
    instead = f"or `unset WM_PROJECT_DIR` to have OpenFOAM v{VERSION} downloaded."
    if not root.is_dir():
        raise UserError(
            f"WM_PROJECT_DIR names {root}, which does not exist. "
            f"Source your OpenFOAM's etc/bashrc again, {instead}"
        )
    # The oldest releases have no FOAM_API.
    release = environment.get("FOAM_API") or environment.get("WM_PROJECT_VERSION", "")
    if (number := re.fullmatch(r"v?(\d{4})\+?", release)) and int(number[1]) < OLDEST:
        raise UserError(
            f"OpenFOAM v{number[1]} is too old: PCGBandit refuses releases before v{OLDEST}. "
            f"Source the etc/bashrc of a later one, {instead}"
        )
    if not {"FOAM_API", "WM_OPTIONS"} <= environment.keys():
        raise UserError(
            f"{root} is not an activated openfoam.com installation: FOAM_API or WM_OPTIONS is "
            "not set. The openfoam.org and foam-extend forks are not supported. "
            f"Source the etc/bashrc of an openfoam.com release, {instead}"
        )
    api = environment["FOAM_API"]
    candidates = (root / "src", root / f"include/OpenFOAM-{api}/src")
    sources = next((folder for folder in candidates if (folder / "OpenFOAM").is_dir()), None)
    if sources is None:
        raise UserError(
            f"The OpenFOAM in {root} has no headers to build the plugin with. "
            f"Install its development package, {instead}"
        )
    tutorials = environment.get("FOAM_TUTORIALS") or str(root / "tutorials")
    return OpenFOAM(
        root=root,
        version=f"v{api}",
        options=environment["WM_OPTIONS"],
        sources=sources,
        tutorials=Path(tutorials),
        variables=variables | {"FOAM_TUTORIALS": tutorials},
        provisioned=provisioned,
    )
