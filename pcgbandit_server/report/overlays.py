"""The charts of a comparison: one quantity over time, with a line for each solver."""

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .charts import FAINT, PALETTE
from .comparison import OURS, OWN, SECOND, History

# The own solver is wide and lies beneath, so that it shows where the lines coincide.
LINES = {OWN: ("#b4bcc8", 4.0, "-"), SECOND: (PALETTE[1], 1.2, "--"), OURS: (PALETTE[0], 1.2, "-")}
SHARE_COLOURS = {"switched": PALETTE[0], "not switched": PALETTE[1], "": FAINT}
LOGARITHMIC = ("Residuals", "Continuity errors")


def history(axes: Axes, quantity: History) -> None:
    for side, (colour, width, style) in LINES.items():
        if side in quantity.curves:
            times, values = quantity.curves[side]
            axes.plot(times, values, style, color=colour, linewidth=width)
    positive = any(value > 0 for _, values in quantity.curves.values() for value in values)
    if quantity.group in LOGARITHMIC and positive:
        axes.set_yscale("log", nonpositive="mask")
        # The charts' style has no mathematical text, which the usual labels of this scale need.
        axes.yaxis.set_major_formatter("{x:.0e}")
        low, high = axes.get_ylim()
        axes.yaxis.set_minor_formatter("{x:.1e}" if high < 10 * low else "")
    else:
        axes.yaxis.set_major_locator(MaxNLocator(5))
        axes.yaxis.set_major_formatter("{x:.6g}")
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter("{x:.6g}")
    axes.set_xlabel("Simulated time")
