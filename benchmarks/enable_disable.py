"""Check `enable` and `disable` on every installed tutorial, and on the fvSolution files under
any folders given. OpenFOAM's own `foamDictionary -expand` says what each file means.

foamDictionary runs any #calc or #codeStream in these files: give only folders that you trust.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.install.installation import ensure_toolchain
from tests.support.dictionaries import SELECTIONS, check_case, stage


def find_samples(folder: Path) -> list[Path]:
    """Whole cases, and fvSolution files that are templates or belong to no case."""
    samples = set()
    for file in folder.rglob("fvSolution*"):
        cases = [system.parent for system in file.parents if system.name == "system"]
        whole = cases and file.name == "fvSolution" and (cases[0] / "system/controlDict").exists()
        if file.is_file():
            samples.add(cases[0] if whole else file)
    return sorted(samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--no-tutorials", action="store_true", help="check only the folders")
    options = parser.parse_args()
    foam = ensure_toolchain()
    folders = options.folders if options.no_tutorials else [foam.tutorials, *options.folders]
    totals: Counter[str] = Counter()
    for sample in (sample for folder in folders for sample in find_samples(folder.absolute())):
        with tempfile.TemporaryDirectory() as scratch:
            case = Path(scratch).resolve() / "case"
            try:
                stage(sample, case)
                totals += check_case(case, foam.environment, SELECTIONS)
            except (AssertionError, RuntimeError, UserError) as error:
                print(f"FAILED {sample}: {error}", flush=True)
                totals["failures"] += 1
    for name, count in {"failures": 0, **totals}.items():
        print(f"{count:6} {name}")
    raise SystemExit(1 if totals["failures"] or not totals else 0)


if __name__ == "__main__":
    main()
