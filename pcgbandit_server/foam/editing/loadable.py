"""Whether OpenFOAM can load the plugin, which a case must not be switched without."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing.library import FILE_NAME, NAME
from pcgbandit_server.foam.install.fork import is_org


def load_failure(environment: Mapping[str, str]) -> str | None:
    """Why the OpenFOAM of `environment` cannot load the plugin, or None if it can.

    A solver only warns about such a library, and binds its symbols late. This probe fails, binds
    them all at once, and runs in an empty folder, away from any code in the case.
    """
    org = is_org(environment)
    name = "foamDictionary" if org else "foamHasLibrary"
    probe = shutil.which(name, path=environment.get("PATH", os.defpath))
    if not probe:
        return f"OpenFOAM's {name} is not on the PATH"
    with tempfile.TemporaryDirectory() as empty:
        Path(empty, "nothing").write_text("nothing 0;")
        result = subprocess.run(
            [probe, *(["-libs", f"({FILE_NAME})", "nothing"] if org else ["-verbose", NAME])],
            env={**environment, "LD_BIND_NOW": "1", "PWD": empty},
            cwd=empty,
            capture_output=True,
            text=True,
            errors="replace",
        )
    said = (result.stderr + result.stdout).strip()
    # openfoam.org has no program for this, and its others only warn.
    return said or "no message" if result.returncode or (org and NAME in said) else None


def check_library() -> list[str]:
    """Install if need be, and fail unless the plugin loads. Returns advice about this shell."""
    from pcgbandit_server.foam.install.installation import ensure_installed

    foam = ensure_installed()
    if failure := load_failure(foam.environment):
        raise UserError(
            f"OpenFOAM cannot load {foam.library}:\n{failure}\n"
            "Nothing was written. Run `pcgbandit doctor`."
        )
    if foam.environment != dict(os.environ) and load_failure(os.environ):
        return [
            'This shell cannot load the library yet. Run `eval "$(pcgbandit env)"` before your '
            "solver"
            + ("." if foam.openfoam.provisioned else ", or `pcgbandit install --user` once.")
        ]
    return []
