"""An experiment's learners against the fixed factors and the per-system optimum."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from pcgbandit_server.sparse.relaxation.experiments import OPTIMUM, Costs
from pcgbandit_server.sparse.relaxation.solver import FACTORS


def plot(experiments: dict[str, Costs], path: Path) -> None:
    """A row for each experiment: costs as they learn, and at the end against the factor."""
    figure = Figure(figsize=(10, 3.2 * len(experiments)), layout="constrained")
    rows = figure.subplots(len(experiments), 2, squeeze=False)
    for (title, costs), (history, final) in zip(experiments.items(), rows, strict=True):
        summary, counts = costs.summary(), np.arange(1, len(costs.systems) + 1)
        best = summary["best factor"]
        for omega, style in ((1.0, ":"), (best, "-")):
            running = costs.fixed[FACTORS.index(omega)].cumsum() / counts
            history.plot(costs.systems, running, style, color="grey", label=f"factor {omega:g}")
        final.plot(FACTORS, costs.fixed[:, costs.last].mean(axis=1), ".-", color="grey")
        for index, (name, values) in enumerate(costs.adaptive.items()):
            look = {"color": "k", "linestyle": "--"} if name == OPTIMUM else {"color": f"C{index}"}
            history.plot(costs.systems, values.cumsum() / counts, label=name, **look)
            final.axhline(summary[name], **look)
        history.set(title=title, xlabel="systems solved", ylabel="mean iterations so far")
        final.set(xlabel="fixed factor", ylabel="mean iterations, last fifth")
        history.set_ylim(0, 1.2 * max(summary["factor 1"], 1.5 * summary["best fixed"]))
        final.set_ylim(0.9 * summary[OPTIMUM], 1.6 * summary["best fixed"])
        history.legend(fontsize="small", ncols=2)
    figure.savefig(path, dpi=90)
