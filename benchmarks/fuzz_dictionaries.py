"""Check the dictionary reader on generated files against `foamDictionary -expand`, and `enable`
and `disable` on those files and on damaged copies of them.

python -m benchmarks.fuzz_dictionaries [--seconds 600] [--seed 0]
"""

import argparse
import itertools
import os
import random
import shutil
import tempfile
import traceback
from collections import Counter
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.install.installation import ensure_toolchain
from tests.support.dictionaries import SELECTIONS, Environment, check_case
from tests.support.random_dictionaries import (
    Generator,
    agrees_with_openfoam,
    damage,
    survives_editing,
)

DAMAGED_COPIES = 10


def check_seed(case: Path, seed: int, environment: Environment, counts: Counter[str]) -> None:
    file, rng = Generator(case, seed).write(), random.Random(seed)
    if not agrees_with_openfoam(file, environment):
        counts["refused by OpenFOAM or by the reader"] += 1
        return
    counts["read as OpenFOAM reads them"] += 1
    try:
        done = check_case(case, environment, [rng.choice([[], *SELECTIONS])])
        counts["switched and restored"] += done["round trips"]
    except UserError:
        counts["refused by enable"] += 1
    text = file.read_text() if file.exists() else ""
    for _ in range(DAMAGED_COPIES if text else 0):
        file.write_text(damage(text, rng))
        edited = survives_editing(case, rng.choice([None, ["p"], ["U", "T.air"]]))
        counts["damaged, switched and restored" if edited else "damaged, refused"] += 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600, help="of CPU time")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    environment = ensure_toolchain().environment
    counts = Counter({"failures": 0})
    for seed in itertools.takewhile(
        lambda _: sum(os.times()[:4]) < options.seconds, itertools.count(options.seed)
    ):
        scratch = Path(tempfile.mkdtemp(prefix="pcgbandit-fuzz-")).resolve()
        try:
            check_seed(scratch / "case", seed, environment, counts)
            shutil.rmtree(scratch)
        except Exception:
            print(f"FAILED seed {seed}, kept in {scratch}\n{traceback.format_exc(-1)}", flush=True)
            counts["failures"] += 1
    for name, count in counts.items():
        print(f"{count:6} {name}")
    raise SystemExit(1 if counts["failures"] else 0)


if __name__ == "__main__":
    main()
