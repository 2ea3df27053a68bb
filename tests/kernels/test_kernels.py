"""The plugin's linear algebra and runtime, without OpenFOAM, under AddressSanitizer and UBSan."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.standalone import LINALG, PLUGIN, compile_all, link

pytestmark = pytest.mark.xdist_group("kernels")
SANITIZED = ["-O1", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
CHECKS = sorted(Path(__file__).parent.glob("*.cpp"))
GROUPS = [name for file in CHECKS for name in re.findall(r"^GROUP\((\w+)", file.read_text(), re.M)]
# These reach every kernel.
ON_EVERY_PATH = ["layouts", "sparseProducts", "operators", "methods", "fingerprints"]
ON_EVERY_PATH += ["intake", "asymmetricMethods", "asManySweepsAsTheObviousCode", "bounds"]
ON_EVERY_PATH += ["sweepsByFaces"]
QUICKEST = [group for group in ON_EVERY_PATH if not group.endswith(("methods", "Methods"))]
KERNELS = [file for file in LINALG if file.parent.name == "kernels"]
FLAGS = {"avx512": {"avx512f", "avx512dq", "avx512bw", "avx512vl"}, "avx2": {"avx2", "fma"}}
PROCESSOR = set(Path("/proc/cpuinfo").read_text().split())
NATIVE = [*(isa for isa, flags in FLAGS.items() if flags <= PROCESSOR), "portable"]
NATIVE[:0] = ["neon"] * ("asimd" in PROCESSOR)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The checks as they are, and with portable kernels as wide as AVX-512's."""
    folder = tmp_path_factory.mktemp("kernels")
    client = [PLUGIN / f"client/{name}.cpp" for name in ("arm", "catalogue", "settings")]
    client += [PLUGIN / f"client/{name}.cpp" for name in ("files", "wire")]
    rest = [*CHECKS, *PLUGIN.glob("runtime/*.cpp"), *client]
    objects = compile_all(LINALG, folder, SANITIZED)
    objects += compile_all(rest, folder, [*SANITIZED, "-O0"])
    flags = [*SANITIZED, "-DPCGBANDIT_PORTABLE_LANES=16", "-Wno-psabi"]
    (wide,) = compile_all([PLUGIN / "linalg/kernels/kernels.cpp"], folder / "wide", flags)
    widened = [wide if each.name == wide.name else each for each in objects]
    return link(objects, folder / "checks", SANITIZED), link(widened, folder / "16", SANITIZED)


@pytest.fixture(scope="module")
def clang(programs):
    """The same checks on Clang's kernels."""
    folder = programs[0].parent
    theirs = compile_all(KERNELS, folder / "clang", ["-O2"], "clang++")
    names = {each.name for each in theirs}
    rest = [each for each in folder.glob("*.o") if each.name not in names]
    return link([*theirs, *rest], folder / "clang/checks", SANITIZED)


def run(program, *arguments, isa=""):
    environment = os.environ | {"PCGBANDIT_ISA": isa}
    done = subprocess.run(
        [program, *arguments], env=environment, capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.mark.parametrize("isa", NATIVE)
def test_each_instruction_set_that_the_processor_has_can_be_chosen(programs, isa):
    assert run(programs[0], isa=isa).split() == [isa, *NATIVE]


@pytest.mark.parametrize("group", GROUPS)
def test_the_checks_pass(programs, group):
    assert re.search(r"^0 of [1-9]\d* checks failed", run(programs[0], group), re.M)


@pytest.mark.parametrize("isa", [*NATIVE[1:], "16 lanes"])
@pytest.mark.parametrize("group", ON_EVERY_PATH)
def test_every_other_path_agrees_with_the_obvious_code(programs, group, isa):
    wide = isa == "16 lanes"
    output = run(programs[wide], group, isa="portable" if wide else isa)
    assert re.search(r"^0 of [1-9]\d* checks failed", output, re.M)


@pytest.mark.clang
@pytest.mark.parametrize("isa", NATIVE[:-1])
def test_clang_has_the_vector_kernels_too(clang, isa):
    assert run(clang, isa=isa).split() == [isa, *NATIVE]
    for group in QUICKEST:
        assert re.search(r"^0 of [1-9]\d* checks failed", run(clang, group, isa=isa), re.M)
