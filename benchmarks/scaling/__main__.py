"""The multigrid on a simulated cluster, and its message counts beside those of real runs.

python -m benchmarks.scaling simulate cube [--ranks 8 64 256 1024] [--network ethernet]
python -m benchmarks.scaling simulate snappy --option gather 5000
python -m benchmarks.scaling count [--ranks 16 32 64]

It needs Debian's g++ and libsimgrid-dev. 1,024 ranks take about 8 GB.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.scaling import real_runs, simulation, tiles
from pcgbandit_server.foam.editing import enable
from pcgbandit_server.foam.install.installation import ensure_installed


def simulate(programs: Path, folder: Path, options: argparse.Namespace) -> None:
    """`folder` holds the tiles."""
    print("| Ranks | Iterations | Solve, ms | Over the first | Computing, ms | Set-up, ms |")
    network, first = simulation.NETWORKS[options.network], None
    for ranks in options.ranks:
        simulation.time_ranks(programs, folder, ranks, options.option)
        set_up, solve = simulation.simulate(programs, folder, ranks, network, options.option)
        first = first or solve.seconds
        print(
            f"| {ranks} | {solve.iterations} | {1e3 * solve.seconds:.2f} | "
            f"{solve.seconds / first:.2f} | {1e3 * solve.computing:.2f} | "
            f"{1e3 * set_up.seconds:.1f} |",
            flush=True,
        )


def count(programs: Path, folder: Path, meshes: Path, ranks: int) -> None:
    """The second pressure solve, on a set-up that the first has made."""
    foam = ensure_installed()
    case = real_runs.decomposed(foam, meshes, 1, ranks, folder / f"case{ranks}")
    stock = real_runs.count_messages(foam, case)[1]
    enable(case, ["p"], {"arm": "amg"})
    ours = real_runs.count_messages(foam, case)[1]
    first, second = real_runs.dumped_tiles(foam, case)  # apart, as a dump sends messages too
    first.write(case / "first.tile")
    second.write(case / "second.tile")
    simulation.time_ranks(programs, case, ranks, [])
    model = simulation.simulate(programs, case, ranks, simulation.NETWORKS["infiniband"], [])[1]
    for name, solve in (("stock GAMG", stock), ("`amg`", ours), ("`amg`, simulated", model)):
        print(
            f"| {ranks} | {name} | {solve.iterations} | {solve.reductions} | "
            f"{solve.messages.mean():.1f} | {solve.messages.max():.0f} | "
            f"{solve.bytes.mean() / 1000:.1f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--meshes", type=Path, help="a folder that keeps meshes for later runs")
    commands = parser.add_subparsers(dest="command", required=True)
    add = commands.add_parser("simulate").add_argument
    add("matrix", choices=["cube", "snappy"])
    add(
        "--ranks",
        type=int,
        nargs="+",
        default=[8, 64, 256, 1024],
        choices=[8 << k for k in range(8)],
    )
    add("--network", default="infiniband", choices=simulation.NETWORKS)
    add("--option", nargs=2, action="extend", default=[], help="a key of `amg`, and its number")
    commands.add_parser("count").add_argument("--ranks", type=int, nargs="+", default=[16, 32, 64])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        meshes = (options.meshes or folder).resolve()
        simulation.build(folder)
        if options.command == "count":
            print("| Ranks | Solver | Iterations | Collectives | Messages | At most | kB |")
            for ranks in options.ranks:
                count(folder, folder, meshes, ranks)
            return
        if options.matrix == "cube":
            tile = tiles.cube()
        else:
            tile = real_runs.snappy_tile(ensure_installed(), meshes, folder / "case")
        tiles.write_pair(tile, folder)
        simulate(folder, folder, options)


if __name__ == "__main__":
    main()
