import msgpack
import numpy as np
import pytest

from pcgbandit_server import BanditSolver, read_systems
from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.solve import solve
from pcgbandit_server.store.runs import read_runs, store_folder

CAVITY = "incompressible/icoFoam/cavity/cavity"
PERIODIC = "boxTurb32"


@pytest.mark.parametrize(
    ("tutorial", "ranks", "cells"), [(CAVITY, 1, 400), (CAVITY, 2, 400), (PERIODIC, 1, 4096)]
)
def test_dumps_have_the_residuals_that_openfoam_saw(foam, tmp_path, tutorial, ranks, cells):
    case = prepare(
        foam,
        tutorial,
        tmp_path,
        steps=3,
        resolution=1,
        ranks=ranks,
        fields=["p"],
        keys={"dump": "4"},
    )
    solve(foam, case)
    systems, (run,) = list(read_systems(case, "p")), read_runs(case)
    assert len(systems) == 4
    solver = BanditSolver()
    for system, record in zip(systems, run.solves, strict=False):
        matrix, rhs, guess = system
        assert matrix.shape == (cells, cells) and system.time == record["time"]
        # Only the reference cell's row has a sum, so every coupling is there.
        assert (abs(matrix.sum(axis=1)) > 1e-9 * abs(matrix.diagonal())).sum() == 1
        level = matrix @ np.full(cells, guess.mean())
        scale = (abs(matrix @ guess - level) + abs(rhs - level)).sum()
        assert abs(rhs - matrix @ guess).sum() / scale == pytest.approx(record["initial"], rel=1e-4)
        assert solver.solve(matrix, rhs, guess, rtol=1e-9)[1] == 0


def write_part(case, rank, **changes):
    """Rows `2 * rank` and the next of an asymmetric 4 x 4 system, with a repeated coupling."""
    part = {"format": 1, "region": "fluid", "field": "alpha.water", "component": 0, "number": 7}
    part |= {"time": 0.5, "rank": rank, "ranks": 2, "offset": 2 * rank, "tolerance": 0, "relTol": 0}
    for key, kind, values in [
        ("diagonal", "f8", [10 + rank, 20 + rank]),
        ("source", "f8", [rank, rank]),
        ("guess", "f8", [1, 2]),
        ("owner", "i4", [0]),
        ("neighbour", "i4", [1]),
        ("upper", "f8", [3]),
        ("lower", "f8", [4]),
        ("couplingRow", "i4", [1 - rank] * 2),
        ("couplingColumn", "i8", [2 - rank] * 2),
        ("couplingValue", "f8", [1, 5]),
    ]:
        part[key] = np.array(values, "<" + kind).tobytes()
    path = store_folder(case) / "systems" / f"fluid.alpha.water.7.{rank}.msgpack"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(msgpack.packb(part | changes))
    return path


def test_assembly_and_damage(tmp_path):
    with pytest.raises(UserError, match="dump 10"):
        read_systems(tmp_path)
    write_part(tmp_path, 0)
    with pytest.raises(UserError, match="lacks a rank"):
        list(read_systems(tmp_path))
    last = write_part(tmp_path, 1)
    ((matrix, rhs, _),) = read_systems(tmp_path, "alpha.water", "fluid")
    assert matrix.toarray().tolist() == [[10, 3, 0, 0], [4, 20, 6, 0], [0, 6, 11, 3], [0, 0, 4, 21]]
    assert rhs.tolist() == [0, 0, 1, 1]
    with pytest.raises(UserError, match=r"It has fluid\.alpha\.water"):
        read_systems(tmp_path, "p")
    last.write_bytes(last.read_bytes()[:-5])
    with pytest.raises(UserError, match="damaged"):
        list(read_systems(tmp_path))
    for changes in ({"time": 0.6}, {"owner": b"\x09\0\0\0"}, {"guess": b""}, {"format": 2}):
        write_part(tmp_path, 1, **changes)
        with pytest.raises(UserError, match=r"damaged|Upgrade"):
            list(read_systems(tmp_path))
