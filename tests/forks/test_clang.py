"""The shim with the compiler, precision and label size that the other tests do not use."""

import pytest

from tests.support.standalone import PLUGIN, compile_all


@pytest.mark.clang
def test_clang_compiles_it_for_spdp_and_64_bit_labels(foam, tmp_path):
    whole = tmp_path / "shim.cpp"  # One file reads OpenFOAM's headers only once.
    whole.write_text("".join(f'#include "{file}"\n' for file in sorted(PLUGIN.glob("shim/*.C"))))
    flags = [f"-DOPENFOAM={foam.openfoam.release}", "-DWM_SPDP", "-DWM_LABEL_SIZE=64"]
    flags += ["-DNoRepository", "-Wno-unused-parameter"]
    for name in ("OpenFOAM", "OSspecific/POSIX", "meshTools"):
        flags.append(f"-isystem{foam.openfoam.sources / name / 'lnInclude'}")
    (compiled,) = compile_all([whole], tmp_path, flags, "clang++")
    assert b"BanditSolver" in compiled.read_bytes()
