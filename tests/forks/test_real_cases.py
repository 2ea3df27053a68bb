"""Real cases on whichever fork and release is active, set beside stock's runs of them."""

import re

import numpy as np
import pytest

from pcgbandit_server.foam.comparing.fields import differences
from pcgbandit_server.foam.editing import set_entries
from pcgbandit_server.foam.install.fork import is_org
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.running.parallel import decompose
from tests.plugin.probing import write
from tests.support import trials

pytestmark = pytest.mark.either_fork
TIGHT = {"tolerance": "1e-11", "relTol": "0", "maxIter": "5000"}
MIXER = "incompressible/pimpleFoam/laminar/mixerVesselAMI2D/mixerVesselAMI2D"
# The other tests have openfoam.com's plain cases. Its AMI has a communicator of its own only if
# two ranks hold its faces and a third does not.
CASES = [(MIXER, 1), (MIXER, 2), (MIXER, 3)]
if is_org():
    NAMES = ("cavity", "oscillatingInlet")  # The second has a sliding non-conformal coupling.
    CASES = [(f"incompressibleFluid/{name}", ranks) for name in NAMES for ranks in (1, 2)]


def keep_the_last_rank_off_the_ami(case, ranks):
    mesh = case / "constant/polyMesh"
    owners = np.array(
        (mesh / "owner").read_text().rpartition("(")[2].partition(")")[0].split(), int
    )
    cells = owners.max() + 1
    parts = np.arange(cells) * ranks // cells
    patches = re.findall(
        r"cyclicAMI;.*?nFaces\s+(\d+);\s+startFace\s+(\d+)", (mesh / "boundary").read_text(), re.S
    )
    assert len(patches) == 2
    for side, (count, first) in enumerate(np.array(patches, int)):
        parts[owners[first : first + count]] = side % (ranks - 1)
    header = "FoamFile { version 2.0; format ascii; class labelList; object parts; }"
    (case / "constant/parts").write_text(f"{header}\n{cells}({' '.join(map(str, parts))})")
    method = 'method manual; manualCoeffs { dataFile "parts"; }'
    write(case, "decomposeParDict", f"numberOfSubdomains {ranks}; {method}")


@pytest.mark.parametrize(("tutorial", "ranks"), CASES)
def test_the_fields_match_stocks_and_the_residuals_are_true(foam, tmp_path, tutorial, ranks):
    meshed = prepare(foam, tutorial, tmp_path / "meshed", steps=4, enabled=False)
    set_entries(meshed / "system/controlDict", {"writeFormat": "binary", "functions": None})
    (meshed / "system/functions").unlink(missing_ok=True)
    for file, key, _ in trials.iterative_entries(meshed):
        set_entries(file, {f"solvers/{key}/{name}": text for name, text in TIGHT.items()})
    if ranks > 1:
        if tutorial == MIXER:
            keep_the_last_rank_off_the_ami(meshed, ranks)
        decompose(foam, meshed, ranks)
    stock = trials.run(foam, trials.copy(meshed, tmp_path / "stock", switch="none"))
    switched = trials.copy(meshed, tmp_path / "ours", {"deterministic": "yes"}, switch="all")
    ours = trials.run(foam, switched, trials.STRICT)

    assert {"p", "Ux"} <= {each.field for each in ours.ours}
    assert ours.missed <= stock.missed and not ours.warnings
    assert any(field == "p" and arm.startswith("amg") for field, arm, _ in ours.endings)
    found = {each.field: each for each in differences(stock.case, ours.case)}
    assert {"p", "U"} <= found.keys()
    assert all(each.relative < 1e-6 for each in found.values()), found
