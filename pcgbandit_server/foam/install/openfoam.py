"""Finds the user's active OpenFOAM, or provisions conda-forge's."""

import os
import platform
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.install import conda
from pcgbandit_server.foam.install.fork import is_org
from pcgbandit_server.foam.install.home import home

VERSION = "2412"
# The releases that the plugin is written for, by whether they are openfoam.org's. Before them, the
# solver tables, error handling and mesh objects that it uses differ.
KNOWN = {False: range(2112, 2506 + 1), True: range(11, 13 + 1)}
DEVELOPMENT = 99  # OpenFOAM-dev, which is later than every release of openfoam.org
PROVISIONED = f"openfoam-{VERSION}"
# conda-forge's package puts three things where its own binaries and wmake do not look.
MENDS = {
    "lib/sys-mpich": "mpich-3.3",  # Without it every parallel run gets the dummy Pstream.
    "src": f"include/OpenFOAM-{VERSION}/src",
    "bin/cpp": conda.TOOL_PREFIX + "cpp",
}


@dataclass(frozen=True)
class OpenFOAM:
    """One installation, of either fork."""

    root: Path
    version: str
    options: str  # Such as linux64GccDPInt32Opt: compiler, precision and label size.
    sources: Path
    tutorials: Path
    variables: dict[str, str]  # What the current environment lacks, apart from search paths.
    provisioned: bool

    @property
    def org(self) -> bool:
        """Whether it is from openfoam.org, whose versions have no leading v."""
        return not self.version.startswith("v")

    @property
    def release(self) -> int:
        return _number(self.version)

    @property
    def known(self) -> bool:
        return self.release in KNOWN[self.org]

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
            "the etc/bashrc of your own installation, or use `pcgbandit run --docker`."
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


def _number(version: str) -> int:
    digits = re.search(r"\d+", version)
    return int(digits[0]) if digits else DEVELOPMENT


def _describe(root: Path, variables: dict[str, str], provisioned: bool) -> OpenFOAM:
    environment = {**os.environ, **variables}
    instead = f"or `unset WM_PROJECT_DIR` to have OpenFOAM v{VERSION} downloaded."
    if not root.is_dir():
        raise UserError(
            f"WM_PROJECT_DIR names {root}, which does not exist. "
            f"Source your OpenFOAM's etc/bashrc again, {instead}"
        )
    org = is_org(environment)
    # The oldest releases of openfoam.com have no FOAM_API.
    version = environment.get("FOAM_API") or environment.get("WM_PROJECT_VERSION", "")
    if com := re.fullmatch(r"v?(\d{4})\+?", version):
        version = f"v{com[1]}"
    if (org or com) and _number(version) < (oldest := KNOWN[org].start):
        raise UserError(
            f"OpenFOAM {version} is too old: PCGBandit refuses releases before "
            f"{'v' * (not org)}{oldest}. Source the etc/bashrc of a later one, {instead}"
        )
    if not (org or com) or "WM_OPTIONS" not in environment:
        raise UserError(
            f"{root} is not an activated installation of openfoam.com or openfoam.org: "
            "WM_OPTIONS or its version is not set. foam-extend is not supported. "
            f"Source the etc/bashrc of one of the two, {instead}"
        )
    if environment.get("WM_PRECISION_OPTION", "DP") not in ("DP", "SPDP"):
        raise UserError(
            f"The OpenFOAM in {root} is set to {environment['WM_PRECISION_OPTION']}, and PCGBandit "
            f"needs one that solves in double precision. Activate a DP or SPDP build, {instead}"
        )
    candidates = (root / "src", root / f"include/OpenFOAM-{_number(version)}/src")
    sources = next((folder for folder in candidates if (folder / "OpenFOAM").is_dir()), None)
    if sources is None:
        raise UserError(
            f"The OpenFOAM in {root} has no headers to build the plugin with. "
            f"Install its development package, {instead}"
        )
    tutorials = environment.get("FOAM_TUTORIALS") or str(root / "tutorials")
    return OpenFOAM(
        root=root,
        version=version,
        options=environment["WM_OPTIONS"],
        sources=sources,
        tutorials=Path(tutorials),
        variables=variables | {"FOAM_TUTORIALS": tutorials},
        provisioned=provisioned,
    )
