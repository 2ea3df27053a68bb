import shutil
from pathlib import Path

import pytest

from pcgbandit_server.foam.install.installation import ensure_toolchain
from tests.support.dictionaries import CONTROL_DICT


@pytest.fixture(scope="session")
def stock():
    """OpenFOAM, for tests that do not need the plugin."""
    return ensure_toolchain()


@pytest.fixture
def make_case(tmp_path):
    """A case made of a folder in forms/, or of the text of its `solvers`."""

    def make(form="plain", solvers=None, control=""):
        case = tmp_path / "écoulement d'essai [2]"
        shutil.copytree(Path(__file__).parent / "forms" / form, case / "system")
        (case / "system/controlDict").write_text(CONTROL_DICT + control)
        if solvers is not None:
            (case / "system/fvSolution").write_text(f"solvers\n{{\n{solvers}\n}}\n")
        return case

    return make
