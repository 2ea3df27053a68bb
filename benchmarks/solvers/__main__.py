"""PCGBandit against the stock solvers, BoomerAMG and other builds of itself, on bundled cases.

python -m benchmarks.solvers pitzDaily boxTurb32 [--ranks 2] [--repeats 3] [--html suite.html]
python -m benchmarks.solvers all --seconds 10 --meshes FOLDER --json results.json

Every contender runs a whole copy of the case under the audit, which times each solve from outside
and recomputes its residual. Run nothing else meanwhile.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

from benchmarks.solvers import tables
from benchmarks.solvers.race import OURS, VARIANTS, Race, Variant
from benchmarks.solvers.rivals import STOCK
from pcgbandit_server import report
from pcgbandit_server.foam.install.installation import Installation, ensure_installed
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.running import parallel
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.running.recipes import bundled_recipes
from tests.support.yielding import yielding

PUBLISHED = ["boxTurb32", "pitzDaily", "interStefanProblem", "porousDamBreak"]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, others = parser.add_argument, [name for name in VARIANTS if name != OURS]
    add("cases", nargs="*", default=PUBLISHED, help="NAME, NAME:STEPS, or `all` for the rest")
    add("--ranks", type=int, default=1)
    add("--repeats", type=int, default=1)
    window = parser.add_mutually_exclusive_group().add_argument
    window("--end-time", type=float)
    window("--seconds", type=int, help="short heats, and the steps that stock makes in this time")
    add("--stock", nargs="*", default=list(STOCK), choices=STOCK, help="rivals to the own solvers")
    add("--others", nargs="*", default=[], choices=others)
    add("--once", nargs="*", default=[], choices=others, help="others, unrepeated")
    add(
        "--build",
        nargs=3,
        action="append",
        default=[],
        metavar=("NAME", "LIBRARY_FOLDER", "PYTHON"),
        help="race another build of the plugin, with the interpreter of its server",
    )
    add("--meshes", type=Path, help="a folder that keeps the meshed cases; any in it can be named")
    add("--json", type=Path, help="keeps the summaries; other cases in it join the tables")
    add("--html", type=Path, help="performance profiles and break-even curves")
    options = parser.parse_args()
    options.others += [name for name, _, _ in options.build]
    if "all" in options.cases:
        options.cases.remove("all")
        named = [case.partition(":")[0] for case in options.cases]
        options.cases += [name for name in bundled_recipes() if name not in named]
    return options


def builds(foam: Installation, options: argparse.Namespace) -> dict[str, Variant]:
    variants = {}
    for name, folder, python in options.build:
        if not (Path(folder) / foam.library.name).is_file():
            raise SystemExit(f"{folder} holds no {foam.library.name}. Give the folder that does.")
        path = os.pathsep.join([os.path.abspath(folder), foam.environment["LD_LIBRARY_PATH"]])
        environment = {"LD_LIBRARY_PATH": path, "PCGBANDIT_PYTHON": os.path.abspath(python)}
        variants[name] = Variant(environment=environment)
    return variants


def run_case(foam: Installation, case: str, options: argparse.Namespace) -> Race:
    name, _, steps = case.partition(":")
    with tempfile.TemporaryDirectory() as scratch:
        kept = (options.meshes or Path(scratch)) / name
        if not kept.exists():
            prepare(foam, name, kept, enabled=False)
        meshed = Case(kept).clone(Path(scratch, "meshed"))
        meshed.set_end(options.end_time, int(steps) if steps else None)
        if options.ranks > 1:
            parallel.decompose(foam, meshed.path, options.ranks)
        race = Race(foam, meshed.path, VARIANTS | builds(foam, options))
        race.run(options, None if steps else options.seconds)
    return race


def main() -> None:
    options, foam = parse(), yielding(ensure_installed())
    kept = options.json and options.json.exists()
    summaries, curves, cut_off = json.loads(options.json.read_text()) if kept else {}, {}, []
    for case in options.cases:
        print(case, flush=True)
        race, name = run_case(foam, case, options), case.partition(":")[0]
        summaries[name] = race.summary()
        firsts = {who: runs[0] for who, runs in race.results.items() if runs[0].steps}
        curves[name] = {who: result.by_step() for who, result in firsts.items()}
        cut_off += [(name, who) for who, result in firsts.items() if not result.whole]
        if options.json:
            options.json.write_text(json.dumps(summaries, indent=1))
    tables.show(summaries)
    if options.html:
        report.write_suite_page(report.rank_contenders(curves, cut_off=cut_off), options.html)


if __name__ == "__main__":
    main()
