"""The bundled cases that stand for a hard kind of matrix have the trait that they are named for."""

import re

import numpy as np
import pytest

from pcgbandit_server.foam.comparing.fields import read_field
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.running.process import execute
from tests.support import trials


def coarse(foam, name, folder, resolution):
    return prepare(foam, name, folder / "meshed", steps=2, resolution=resolution, enabled=False)


@pytest.mark.parametrize(
    ("name", "resolution", "symmetric"),
    [
        ("thinDuct", 0.25, True),
        ("wallResolved3D", 0.25, True),
        ("roughMedium", 0.125, True),
        ("counterFlowFlame", 0.5, True),
        ("transonicBend", 0.3, False),
        ("oversetRotors", 0.5, False),
    ],
)
def test_each_runs_with_its_kind_of_pressure_matrix(foam, tmp_path, name, resolution, symmetric):
    case = trials.copy(coarse(foam, name, tmp_path, resolution), tmp_path / "run", switch="all")
    trial = trials.run(foam, case, trials.STRICT)
    pressures = [each for each in trial.ours if each.field in ("p", "T")]
    assert {each.step for each in pressures} == {1, 2}
    assert {bool(each.symmetric) for each in pressures} == {symmetric}
    assert not trial.missed


def test_the_duct_has_thin_cells_at_any_resolution(foam, tmp_path):
    case = coarse(foam, "thinDuct", tmp_path, 0.25)
    log = execute(["checkMesh"], case, foam.environment).log.read_text()
    assert float(re.search(r"Max aspect ratio\D*([\d.]+)", log)[1]) > 5000


def test_the_medium_is_rough(foam, tmp_path):
    decades = np.log10(read_field(coarse(foam, "roughMedium", tmp_path, 0.25) / "0/DT").ravel())
    assert np.abs(np.diff(decades)).max() > 5.5
