"""Tables for the terminal. Every name goes in as `Text`, so none is read as markup."""

import gc
import time
from collections.abc import Callable
from pathlib import Path

from rich import box
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from . import findings, wording
from .comparison import Comparison
from .loading import NoResults, load
from .results import ArmSummary, Bandit, Results
from .saving import OWN
from .suite import Suite
from .wording import count, duration, percent, printable

_SHOWN_ARMS = 10
_SHORT_NAME = 20  # characters; beside a longer one, the headings fit 80 columns only on two lines
_WHOLE_WORD = 30  # characters; up to that, a field's name is not broken to fit the table
_WATCH_SHARE = 0.05  # of one core, so that watching does not slow the job


def print_table(results: Results, console: Console | None = None, all_arms: bool = False) -> None:
    console = console or Console()
    print_failure(results.comparison, console)
    console.print(_heading(results))
    for bandit in results.bandits:
        shown = bandit.arms if all_arms else bandit.used_arms[:_SHOWN_ARMS]
        # The baseline of the time saved is worth a row, whether or not it ran.
        shown = shown + [a for a in bandit.arms if a.name == OWN and a.cost and a not in shown]
        console.print(_section(bandit, shown))
        untried = wording.untried(bandit, None if all_arms else wording.NAMED_ARMS)
        for sentence in [wording.winner(bandit), *wording.remarks(bandit), *untried]:
            console.print(_text(sentence))
        if len(results.bandits) > 1 and bandit.saving:
            console.print(_text(wording.saved(bandit.saving, [bandit])))
        if bandit.pin and bandit.learning:
            console.print("To pin it, add:")
            for line in bandit.pin.splitlines():
                _say(console, f"    {line}", "cyan")
    if results.bandits and results.openfoam and findings.shows_saving(results):
        console.print(Group("", _text(wording.saved(results.saving, results.bandits), "bold")))
    print_findings(results, console)


def print_failure(comparison: Comparison | None, console: Console) -> None:
    if comparison and comparison.failure:
        _say(console, comparison.failure, "bold red")


def print_findings(results: Results, console: Console) -> None:
    """The comparison if there is one, then the shares with their verdict."""
    if comparison := results.comparison:
        console.print()
        for note in comparison.notes:
            _say(console, note)
        _show(console, findings.times(comparison))
        for warning in comparison.warnings:
            _say(console, f"Warning: {warning}", "yellow")
        for remark in findings.remarks_on_times(comparison):
            _say(console, remark)
        if comparison.differences:
            _show(console, findings.differences(comparison))
        if not comparison.failure:
            differs = findings.beyond_spread(comparison)
            _say(console, findings.answer_verdict(comparison), "bold red" if differs else "bold")
    if sides := findings.share_sides(results):
        _show(console, findings.shares_table(sides))
        _say(console, findings.share_verdict(sides), "bold")
    if results.openfoam and (advice := findings.numbering_advice(results)):
        _say(console, advice)


def watch(
    case: Path,
    each: Callable[[Results], None],
    console: Console | None = None,
    run: str | None = None,
) -> Results:
    """Follow a case until its last run ends, calling `each` with every reading."""
    console = console or Console()
    shown = ""
    with Live(console=console, auto_refresh=False, transient=True) as live:
        while True:
            started = time.process_time()
            try:
                results = load(case, run, whole_history=False)
            except NoResults:
                heading = _text(f"Waiting for {case} to start. Ctrl-C stops watching.")
                view: RenderableType = heading
            else:
                each(results)
                if results.ended:
                    return results
                heading = _heading(results)
                view = Group(heading, _overview(results, console.height))
            if console.is_interactive:
                live.update(view, refresh=True)
            elif heading.plain != shown:
                console.print(view)
            shown = heading.plain
            gc.collect()  # A page's figures are cycles, and the command pauses the collector.
            time.sleep(max(0.5, (time.process_time() - started) / _WATCH_SHARE))


def print_suite(suite: Suite, console: Console | None = None) -> None:
    console = console or Console()
    table = _table("Case", *suite.contenders, "Speed-up", "Ahead from step")
    table.columns[0].min_width = min(24, max(len(race.case) for race in suite.races))
    for race in suite.races:
        cells = [race.case, *(wording.race_time(race, name) for name in suite.contenders)]
        table.add_row(*map(_text, [*cells, wording.factor(race.speedup), wording.ahead(race)]))
    console.print(table, _text(wording.suite_verdict(suite)))


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _say(console: Console, text: str, style: str = "") -> None:
    console.print(_text(text, style), soft_wrap=True)


def _show(console: Console, content: findings.Table) -> None:
    table = _table(*map(printable, content.head))
    words = (word for row in content.rows for word in row[0].split())
    table.columns[0].min_width = min(max(map(len, words), default=0), _WHOLE_WORD)
    for row in content.rows:
        table.add_row(*map(_text, row))
    console.print("", table, "", sep="\n")


def _table(first: str, *others: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column(_text(first), overflow="fold")
    for name in others:
        table.add_column(
            Text("\n").join(map(_text, name.split("\n"))), justify="right", overflow="fold"
        )
    return table


def _heading(results: Results) -> Text:
    totals = f"{count(results.solves, 'solve')} in {duration(results.seconds)}"
    return _text(f"{results.case}: {wording.status(results)}. {totals}.", "bold")


def _section(bandit: Bandit, shown: list[ArmSummary]) -> Group:
    estimated = any(arm.cost for arm in bandit.arms)
    costs = ["Step cost", "Within"] if estimated else ["Per decade"]
    columns = ["Probability", "Solves", "Cut short", "Time", *costs]
    if any(len(arm.name) > _SHORT_NAME for arm in shown):
        columns = [name.replace(" ", "\n") for name in columns]
    table = _table("Arm", *columns)
    for arm in shown:
        table.add_row(
            _text(arm.name),
            percent(arm.probability),
            f"{arm.solves:,}",
            f"{arm.unfinished:,}",
            duration(arm.seconds),
            *(
                [duration(arm.cost), wording.uncertainty(arm)]
                if estimated
                else [duration(arm.seconds_per_decade)]
            ),
            style="green" if arm is bandit.leader else None,
        )
    names = {arm.name for arm in shown}
    if rest := [arm for arm in bandit.arms if arm.name not in names]:
        table.add_row(
            count(len(rest), "other"),
            percent(sum(arm.probability for arm in rest)),
            f"{sum(arm.solves for arm in rest):,}",
            f"{sum(arm.unfinished for arm in rest):,}",
            duration(sum(arm.seconds for arm in rest)),
            style="dim",
        )
    totals = f": {count(bandit.solves, 'solve')} in {duration(bandit.seconds)}"
    return Group("", Text.assemble(_text(bandit.name, "bold"), totals), table)


def _overview(results: Results, height: int) -> RenderableType:
    """Each bandit's best arms if they fit on the screen, and otherwise a line for each."""
    rows = min((height - 3) // max(len(results.bandits), 1) - 5, _SHOWN_ARMS)
    if rows >= 3:
        return Group(*(_section(b, b.used_arms[:rows]) for b in results.bandits))
    table = _table("Bandit", "Leader", "Probability", "Solves", "Time")
    for b in results.bandits:
        numbers = [percent(b.leader.probability), f"{b.solves:,}", duration(b.seconds)]
        table.add_row(_text(b.name), _text(b.leader.name), *numbers)
    return table
