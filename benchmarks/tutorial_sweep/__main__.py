"""Runs the installed tutorials to their end with two stock solvers and with PCGBandit.

python -m benchmarks.tutorial_sweep FOLDER [--only PATTERN] [--jobs 2] [--ranks 2]

FOLDER keeps the meshes, the stock runs and the verdicts, so a later call does only what is missing.
The exit status is 1 if a tutorial breaks a rule of docs/safety.md.
"""

import argparse
import multiprocessing
import re
from functools import partial
from pathlib import Path

from benchmarks.tutorial_sweep import stock, tables
from benchmarks.tutorial_sweep.candidates import tutorials
from benchmarks.tutorial_sweep.ours import Pass
from pcgbandit_server.foam.install.installation import ensure_installed
from tests.support.yielding import yielding


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path)
    add("--limit", type=float, default=15, help="CPU seconds for a tutorial with its own solvers")
    add("--only", default="", help="a regular expression for the tutorials' paths")
    add("--ranks", type=int, default=1)
    add("--jobs", type=int, default=1)
    add("--symmetric", action="store_true", help="switch only the entries with symmetric matrices")
    add("--set", nargs="+", default=[], metavar="KEY=VALUE", help="keys for each switched entry")
    add("--again", choices=["all", "outliers"], help="drop these verdicts first")
    stage = parser.add_mutually_exclusive_group().add_argument
    stage("--stock-only", action="store_true", help="only fill the cache")
    stage("--cached", action="store_true", help="only the tutorials that the cache holds already")
    return parser.parse_args()


def visit(options: argparse.Namespace, ours: Pass, cached: stock.Cached) -> None:
    if not options.cached and cached.due(options.limit):
        stock.fill(ours.foam, cached, options.limit)
        print(f"stock   {cached.name}: {cached.state['verdict']}", flush=True)
    if options.stock_only or not cached.usable(options.limit):
        return
    kept = ours.verdict(cached)
    if not kept or options.again == "all" or (options.again and kept.broken):
        ours.play(cached)
        if verdict := ours.verdict(cached):
            print(tables.describe(verdict), flush=True)


def main() -> None:
    options, foam = parse(), yielding(ensure_installed())
    ours = Pass(foam, options.symmetric, dict(each.split("=", 1) for each in options.set))
    names = [name for name in tutorials(foam) if re.search(options.only, name)]
    cache = [stock.Cached(name, options.folder.resolve(), options.ranks) for name in names]
    # A process for each tutorial, since CPU time is counted and limited by process.
    with multiprocessing.get_context("fork").Pool(options.jobs, maxtasksperchild=1) as pool:
        list(pool.imap_unordered(partial(visit, options, ours), cache))
    tables.show_cache(cache)
    if not options.stock_only:
        found = (ours.verdict(each) for each in cache if each.usable(options.limit))
        verdicts = [each for each in found if each]
        tables.show_verdicts(verdicts)
        raise SystemExit(not verdicts or any(each.broken for each in verdicts))


if __name__ == "__main__":
    main()
