"""Each chart as a function that draws on Matplotlib axes. None grows with the number of solves."""

import math
from collections import Counter

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import (
    EngFormatter,
    FuncFormatter,
    LogLocator,
    MaxNLocator,
    NullLocator,
    PercentFormatter,
)

from pcgbandit_server.store.records import Status

from .comparison import OURS, OWN, Comparison
from .results import LIKELY, Bandit, Results
from .suite import Race, Suite, break_even_step

PALETTE = ["#2563c9", "#f08c2e", "#2ca58d", "#d6455d", "#8e6bc9", "#e3c13c", "#5bc0eb", "#8c5e3c"]
OTHERS, INK, FAINT = "#c3cad4", "#1f2937", "#667085"
STYLE = {
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "pcgbandit",
    "text.parse_math": False,
    "text.color": INK,
    "axes.edgecolor": OTHERS,
    "axes.labelcolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": "#e8ebf0",
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "ytick.major.size": 0,
    "legend.frameon": False,
}
_COLUMNS = 400
_DOTS_A_CHART, _DOTS_A_CASE, _FEWEST_DOTS = 2500, 10_000, 30


class BanditCharts:
    """The charts of one case, which share their time axis and their arms' colours."""

    def __init__(self, results: Results) -> None:
        # A run that went back in time is moved to where the one before it ended.
        offsets, end = [], -math.inf
        for run in results.runs:
            offsets.append(max(0.0, end - run.start_time))
            end = run.end_time + offsets[-1]
        self._offsets = np.array(offsets)
        self._starts = [run.start_time for run in results.runs] + self._offsets
        self._span = (self._starts[0], end if end > self._starts[0] else self._starts[0] + 1)
        self._label = "Simulated time" if results.openfoam else "Solve"
        self._label += " (runs laid end to end)" if max(offsets) > 1e-6 * abs(end) else ""
        self._most_dots = min(_DOTS_A_CHART, _DOTS_A_CASE // max(len(results.bandits), 1))
        self._usual: dict[str, str] = {}
        self.colours = {bandit.name: self._colours(bandit) for bandit in results.bandits}

    def _colours(self, bandit: Bandit) -> dict[str, str]:
        """For the arms that mattered most. An arm keeps its colour across bandits if it can."""
        weights: Counter[str] = Counter()
        for arm in bandit.used_arms:
            weights[arm.name] = round(bandit.solves * arm.probability) + arm.solves
        others = [name for name, _ in weights.most_common() if name != bandit.leader.name]
        names = [bandit.leader.name, *others][: len(PALETTE)]
        colours: dict[str, str] = {}
        for name in sorted(names, key=lambda name: name not in self._usual):
            free = [colour for colour in PALETTE if colour not in colours.values()]
            unused = [colour for colour in free if colour not in self._usual.values()]
            usual = self._usual.setdefault(name, (unused or free)[0])
            colours[name] = usual if usual in free else free[0]
        return {name: colours[name] for name in names}

    def legend(self, bandit: Bandit) -> list[tuple[str, str]]:
        colours = self.colours[bandit.name]
        others = any(arm.name not in colours for arm in bandit.used_arms) or any(
            weight >= LIKELY and name not in colours
            for shot in bandit.history
            for name, weight in zip(shot.arms, shot.probabilities, strict=True)
        )
        return [*colours.items(), *[("others", OTHERS)] * others]

    def distribution(self, axes: Axes, bandit: Bandit) -> None:
        colours = self.colours[bandit.name]
        moments = [shot.time + self._offsets[shot.run] for shot in bandit.history]
        times = np.linspace(*self._span, _COLUMNS)
        latest = np.searchsorted(np.maximum.accumulate(moments), times, "right") - 1
        latest[-_COLUMNS // 50 :] = len(moments) - 1  # The final one would have no width.
        shown, first = np.unique(np.maximum(latest, 0), return_index=True)
        shares = []
        for shot in (bandit.history[i] for i in [*shown, shown[-1]]):
            weights = dict(zip(shot.arms, shot.probabilities, strict=True))
            named = np.array([weights.get(name, 0) for name in colours]) / sum(weights.values())
            shares.append([*named, 1 - named.sum()])
        axes.stackplot(
            np.append(times[first], times[-1]),
            np.transpose(shares),
            colors=[*colours.values(), OTHERS],
            step="post",
            linewidth=0,
            antialiased=False,
            rasterized=True,
        )
        axes.set_ylim(0, 1)
        axes.yaxis.set_major_formatter(PercentFormatter(1, symbol=" %"))
        self._time_axis(axes)

    def seconds(self, axes: Axes, bandit: Bandit) -> None:
        self._dots(axes, bandit, "seconds")
        axes.yaxis.set_major_formatter(EngFormatter("s"))

    def iterations(self, axes: Axes, bandit: Bandit) -> None:
        self._dots(axes, bandit, "iterations")
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))

    def cumulative(self, axes: Axes, bandit: Bandit) -> None:
        records, _, weights = bandit.sample
        rows = _thinned(np.arange(len(records)), _COLUMNS, weights)
        times = self._times(bandit, rows)
        ours = np.cumsum(records["seconds"] * weights)[rows]
        if len(rows) and ours[-1]:
            ours *= bandit.seconds / ours[-1]  # A sample's line ends on the exact total too.
        axes.plot(times, ours, color=PALETTE[0], label="PCGBandit")
        if bandit.own_costs is not None and bandit.saving and not bandit.saving.measured:
            own = np.cumsum(bandit.own_costs * weights)[rows]
            axes.plot(times, own, "--", color=FAINT, label="Your own solver (estimate)")
        _cumulative_axis(axes)
        self._time_axis(axes)

    def _dots(self, axes: Axes, bandit: Bandit, column: str) -> None:
        """One mark a solve. Thinning each arm apart keeps the rare trials in sight."""
        (records, _, weights), colours = bandit.sample, self.colours[bandit.name]
        values, places = records[column], np.ascontiguousarray(records["arm"])
        rows = np.flatnonzero((values > 0) & (records["status"] != Status.EMPTY))
        groups = {colours[a.name]: [i] for i, a in enumerate(bandit.arms) if a.name in colours}
        groups[OTHERS] = [i for i, arm in enumerate(bandit.arms) if arm.name not in colours]
        for colour, members in groups.items():
            own = rows[np.isin(places[rows], members)]
            most = _FEWEST_DOTS + self._most_dots * len(own) // max(len(rows), 1)
            own = _thinned(own, most, weights[own])
            short = records["status"][own] != Status.CONVERGED
            size = 2.2 if len(own) > 200 else 3.5
            for part, marker, marker_size in [(own[~short], "o", size), (own[short], "x", 4.5)]:
                [dots] = axes.plot(self._times(bandit, part), values[part], marker, color=colour)
                dots.set(ms=marker_size, mew=1.2 if marker == "x" else 0, rasterized=True)
        low, high = (values[rows].min(), values[rows].max()) if len(rows) else (1, 1)
        _log_axis(axes, "y", float(low) / 1.3, float(high) * 1.3)
        self._time_axis(axes, margin=0.015)

    def _times(self, bandit: Bandit, rows: np.ndarray) -> np.ndarray:
        return bandit.sample.records["time"][rows] + self._offsets[bandit.sample.runs[rows]]

    def _time_axis(self, axes: Axes, margin: float = 0) -> None:
        start, end = self._span
        axes.set_xlim(start - margin * (end - start), end + margin * (end - start))
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.8g}"))
        axes.set_xlabel(self._label)
        axes.vlines(self._starts[1:], 0, 1, INK, ":", lw=0.8, transform=axes.get_xaxis_transform())


def comparison(axes: Axes, measured: Comparison) -> None:
    for name, label, colour in [(OURS, OURS, PALETTE[0]), (OWN, "Your own solver", FAINT)]:
        steps = _thinned(np.arange(len(measured.steps[name])), _COLUMNS)
        axes.plot(steps + 1, np.cumsum(measured.steps[name])[steps], color=colour, label=label)
    if step := break_even_step(measured.steps[OWN], measured.steps[OURS]):
        seconds = sum(measured.steps[OURS][:step])
        axes.plot(step, seconds, "o", color=INK, label=f"Ahead from step {step:,}")
    axes.set_xlabel("Time step")
    axes.xaxis.set_major_locator(MaxNLocator(steps=[1, 2, 5, 10], integer=True))
    _cumulative_axis(axes)


def contender_colours(suite: Suite) -> dict[str, str]:
    return {name: PALETTE[i % len(PALETTE)] for i, name in enumerate(suite.contenders)}


def performance_profile(axes: Axes, suite: Suite) -> None:
    profiles = {n: [r for r in suite.ratios(n) if r < math.inf] for n in suite.contenders}
    end = 1.25 * max(1.6, *(ratio for ratios in profiles.values() for ratio in ratios))
    for name, colour in contender_colours(suite).items():
        shares = np.arange(len(profiles[name]) + 1) / len(suite.races)
        [line] = axes.step([1, *profiles[name], end], [*shares, shares[-1]], where="post")
        line.set(color=colour, linewidth=2.6 if name == suite.ours else 1.6, clip_on=False)
    _log_axis(axes, "x", 1, end)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}x"))
    axes.set(xlabel="Solve time, relative to the fastest contender", ylim=(0, 1.03))
    axes.set_ylabel("Cases within that factor")
    axes.yaxis.set_major_formatter(PercentFormatter(1, symbol=" %"))


def break_even(axes: Axes, suite: Suite, race: Race) -> None:
    """Each other contender's time so far over ours: above 1, we are ahead."""
    ours, low, high = np.cumsum(race.steps[suite.ours]), 1.0, 1.0
    for name, colour in contender_colours(suite).items():
        if name != suite.ours and name in race.steps:
            other = np.cumsum(race.steps[name])[: len(ours)]
            steps = _thinned(np.flatnonzero(other * ours[: len(other)]), _COLUMNS)
            ratios = other[steps] / ours[steps]
            axes.plot(steps + 1, ratios, color=colour, lw=2.2 if name == race.rival else 1.3)
            low, high = ratios.min(initial=low), ratios.max(initial=high)
    axes.axhline(1, color=PALETTE[0], lw=1.3)
    if race.break_even:
        axes.plot(race.break_even, 1, "o", color=INK)
    _log_axis(axes, "y", low / 1.25, high * 1.25)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}x"))
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=True))
    axes.set_xlabel("Time step")


def _thinned(rows: np.ndarray, most: int, weights: np.ndarray | None = None) -> np.ndarray:
    """With the first and the last. Seeded jitter keeps a stride from hitting one corrector only."""
    if len(rows) <= most:
        return rows
    jitter = np.random.default_rng(0).random(most)
    reach = np.cumsum(np.ones(len(rows)) if weights is None else weights)
    inner = np.searchsorted(reach, (np.arange(most) + jitter) * (reach[-1] / most))
    return rows[np.unique([0, *inner, len(rows) - 1])]


def _cumulative_axis(axes: Axes) -> None:
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    scale, unit = (1e3, "ms") if axes.get_ylim()[1] < 1 else (1, "s")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{scale * value:,g} {unit}"))
    axes.legend(loc="best")


def _log_axis(axes: Axes, name: str, low: float, high: float) -> None:
    axes.set(**{f"{name}scale": "log"})
    axes.set(**{f"{name}lim": (low, high)})
    axis = axes.xaxis if name == "x" else axes.yaxis
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 500 * low else (1,), numticks=9))
    axis.set_minor_locator(NullLocator())
