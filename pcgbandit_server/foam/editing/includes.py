"""Which file an include directive names."""

import os
import subprocess
from functools import cache
from pathlib import Path

from pcgbandit_server.foam.editing.files import stored

REQUIRED = {"#include", "#includeEtc"}
DIRECTIVES = {*REQUIRED, "#sinclude", "#includeIfPresent", "#sincludeEtc"}

# `./` is the folder that the solver is started in, which is the case unless it is given -case.
_PREFIXES = {".": "", "<case>": "", "<system>": "system", "<constant>": "constant"}


def locate(directive: str, name: str, folder: Path, case: Path) -> Path | None:
    """The file for `name`, which has no variables left, as written in a file in `folder`."""
    first, _, rest = name.partition("/")
    if directive.endswith("Etc") or first in ("<etc>", "~OpenFOAM"):
        return _etc_file(name if directive.endswith("Etc") else rest)
    if first in _PREFIXES:
        return stored(case / _PREFIXES[first] / rest.lstrip("/"))
    return stored(folder / os.path.expanduser(name))


@cache
def _etc_file(name: str) -> Path | None:
    from pcgbandit_server.foam.install.openfoam import find_openfoam

    if os.path.isabs(name):
        return stored(Path(name))
    foam = find_openfoam()
    command = [str(foam.root / "bin/foamEtcFile"), "--", name]
    found = subprocess.run(command, env=os.environ | foam.variables, capture_output=True)
    return None if found.returncode else stored(Path(os.fsdecode(found.stdout.strip())))
