"""`pcgbandit relax`."""

from pathlib import Path
from typing import Annotated

from typer import Option


def relax(
    output: Annotated[Path, Option(help="Folder for the plots and summary.json.")] = Path("relax"),
    systems: Annotated[int, Option(min=5, max=100_000, help="Length of each sequence.")] = 5000,
    trials: Annotated[
        int, Option(min=0, max=1000, help="Of each shifted Laplacian; the paper has 40.")
    ] = 3,
    grid: Annotated[
        list[int] | None,
        Option(min=5, max=1000, help="Heat grid; repeat it for more.  [default: 25, 50, 100]"),
    ] = None,
    every: Annotated[int, Option(min=1, help="Compare on every so many heat steps.")] = 23,
    seed: Annotated[int, Option(min=0)] = 0,
) -> None:
    """Reproduce the experiments of Learning to Relax, with plots."""
    import json

    from rich.console import Console
    from rich.progress import track
    from rich.table import Table

    from pcgbandit_server.sparse.relaxation import experiments, plots

    output.mkdir(parents=True, exist_ok=True)
    status = Console(stderr=True)
    shifted, heat = {}, {}
    for variance in experiments.VARIANCES if trials else ():
        name = f"{variance} variance"
        seeds = track(range(seed, seed + trials), name, console=status)
        runs = [experiments.shifted_laplacian(variance, systems, each) for each in seeds]
        shifted[name] = experiments.Costs.mean(runs)
    for cells in track(grid or [25, 50, 100], "heat equation", console=status):
        heat[f"heat {cells}"] = experiments.heat_equation(cells, systems, every, seed)

    for file, group in (("shifted-laplacian.png", shifted), ("heat-equation.png", heat)):
        if group:
            plots.plot(group, output / file)
    summaries = {name: costs.summary() for name, costs in (shifted | heat).items()}
    (output / "summary.json").write_text(json.dumps({"format": 1, "means": summaries}, indent=1))
    table = Table("", *summaries, title="Mean iterations over the last fifth of the systems")
    for row in next(iter(summaries.values())):
        table.add_row(row, *(f"{summary[row]:.2f}" for summary in summaries.values()))
    Console().print(table)
    print(f"The plots are in {output}.")
