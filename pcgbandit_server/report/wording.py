"""Numbers and findings in plain words, for the terminal and the page alike."""

import math
import re
from collections import defaultdict
from typing import Any

from pcgbandit_server.tuning import catalogue
from pcgbandit_server.tuning.catalogue import ARMS, OWN

from .results import ArmSummary, Bandit, Results, Saving, StreamSummary, label
from .saving import is_own, within
from .suite import Race, Suite

WINNING = 0.7  # Where a learner gives no costs: the probability from which its leader has won.
NEAR = 0.2  # Arms whose costs differ by less than this share are called alike.
NAMED_ARMS = 6  # in a sentence


def printable(text: str) -> str:
    """With control characters spelt out, so that a name cannot steer a terminal or end a line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for unit, size, start in [("h", 3600, 7200), ("min", 60, 600), ("s", 1, 1), ("ms", 1e-3, 1e-3)]:
        if abs(seconds) >= 0.9995 * start:
            return f"{_three_digits(seconds / size)} {unit}"
    return f"{_three_digits(seconds * 1e6)} µs" if seconds else "0 s"


def _three_digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def percent(share: float) -> str:
    return "<0.1 %" if 0 < share < 0.001 else f"{100 * share:.1f} %"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def describe(name: str, config: dict[str, Any], own: list[str], openfoam: bool) -> str:
    if "description" in config:
        return str(config["description"])
    if name == OWN.name:
        return f"your own solver ({', '.join(own)})" if own else "your own solver"
    if openfoam and name in ARMS:
        return ARMS[name].description
    return catalogue.describe(config) if openfoam and config else ""


def pin_lines(arm: ArmSummary, streams: list[StreamSummary]) -> str:
    setting = f"arm {arm.name};"
    if arm.name not in ARMS and arm.config:
        keys = sorted(arm.config, key=lambda key: key != "method")
        setting = "arm { " + "".join(f"{key} {_word(arm.config[key])}; " for key in keys) + "}"
    files: dict[str, dict[str, None]] = defaultdict(dict)
    for stream in streams:
        entry = (stream.entry or stream.field).strip('"')
        keyword = entry if re.fullmatch(r"[\w:-]+", entry) else f'"{entry}"'
        files["system/" + label(stream.region, "fvSolution")][keyword] = None
    places = [f"// {file}, in {' and '.join(entries)}" for file, entries in files.items()]
    return "\n".join(map(printable, [*places, setting]))


def _word(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def winner(bandit: Bandit) -> str:
    leader = bandit.leader
    what = f"{leader.name}: {leader.description}" if leader.description else leader.name
    if not bandit.learning:
        return f"Played {what}. The arm was pinned, or no server answered."
    if not any(arm.solves for arm in bandit.arms if arm is not leader):
        return f"The leader is {what}. No other arm has been tried."
    if leader.cost:
        return _verdict_by_costs(bandit, what, leader.cost)
    if leader.probability >= WINNING:
        return f"The winner is {what}."
    if not (gaps := _near_gaps(bandit)):
        return f"The leader is {what}. The learner has not yet ruled out the others."
    return (
        f"The leader is {what}. {count(len(gaps), 'other arm')} came within "
        f"{max(math.ceil(100 * max(gaps)), 1)} % of its cost per decade, so the choice among them "
        "matters little."
    )


def _verdict_by_costs(bandit: Bandit, what: str, cost: float) -> str:
    rivals = [(arm, arm.cost / cost) for arm in bandit.arms[1:] if arm.cost]
    # Even a standard deviation below its estimate, a beaten arm would not be clearly cheaper.
    if any(ratio / within(arm) < 1 - NEAR for arm, ratio in rivals):
        return f"The leader is {what}. The learner has not yet ruled out the others."
    if near := [arm for arm, ratio in rivals if ratio <= 1 + NEAR and arm.solves]:
        return (
            f"The leader is {what}. {count(len(near), 'other arm')} came within "
            f"{100 * NEAR:.0f} % of its cost, so the choice among them matters little."
        )
    return f"The winner is {what}."


def uncertainty(arm: ArmSummary) -> str:
    """The factor within which the arm's cost over the leader's lies, two times in three."""
    return f"{within(arm):.2f}x" if arm.deviation else "-"


def remarks(bandit: Bandit) -> list[str]:
    """What else a reader should know about the choice."""
    said = []
    if not all(stream.symmetric for stream in bandit.streams):
        said.append(
            "The matrix is asymmetric, as convection makes it, so the arms that need a symmetric "
            "one cannot run."
        )
    return [*said, bandit.remark] if bandit.remark else said


def untried(bandit: Bandit, most: int | None = NAMED_ARMS) -> list[str]:
    """A sentence for each reason why arms were not tried."""
    names: dict[str, list[str]] = defaultdict(list)
    for arm in bandit.arms:
        if arm.reason:
            names[arm.reason].append(arm.name)
    sentences = []
    for reason, arms in names.items():
        rest = f" and {len(arms) - most:,} more" if most and len(arms) > most else ""
        sentences.append(f"Not tried, because {reason}: {', '.join(arms[:most])}{rest}.")
    return sentences


def _near_gaps(bandit: Bandit) -> list[float]:
    """For each other arm that always finished at about the leader's cost, how far off it was."""
    cost = bandit.leader.seconds_per_decade
    gaps = [
        abs(arm.seconds_per_decade / cost - 1)
        for arm in bandit.arms
        if cost and arm.seconds_per_decade and not arm.unfinished and arm is not bandit.leader
    ]
    return [gap for gap in gaps if gap <= NEAR]


def _why_unmeasured(bandits: list[Bandit]) -> str:
    if any(stream.deterministic for bandit in bandits for stream in bandit.streams):
        return "a deterministic run counts operations instead of time"
    if any(arm.solves and is_own(arm, bandit.streams) for bandit in bandits for arm in bandit.arms):
        return "the trials of your own solver were too short to judge it by"
    return "your own solver did not run"


def saved(saving: Saving | None, bandits: list[Bandit]) -> str:
    if saving is None:
        return (
            f"Time saved: not measured, because {_why_unmeasured(bandits)}. "
            "pcgbandit compare measures it, by running a copy of the case with each solver."
        )
    how = "measured by" if saving.measured else "estimated from"
    return (
        f"Time {'saved' if saving.seconds >= 0 else 'lost'}: {duration(abs(saving.seconds))}, "
        f"{how} {saving.basis}. Your own solver {'took' if saving.measured else 'might take'} "
        f"{duration(saving.own_seconds)}, against {duration(saving.our_seconds)}."
    )


def status(results: Results) -> str:
    last = results.runs[-1]
    parts = [last.application] if last.application else []
    parts += [count(last.ranks, "rank")] if last.ranks > 1 else []
    if len(results.runs) > 1:
        parts.append(count(len(results.runs), "run"))
    elif last.name != "run-0001":
        parts.append(last.name)
    if not results.openfoam:
        return ", ".join(parts)
    state = "ended" if last.ended else "still running, or stopped,"
    return ", ".join([*parts, f"{state} at time {last.end_time:g}"])


def factor(ratio: float | None) -> str:
    return "-" if ratio is None else f"{_three_digits(ratio)}x"


def rough_factor(ratio: float | None) -> str:
    """For an estimate, whose third digit would mean nothing."""
    return "-" if ratio is None else f"about {float(f'{ratio:.2g}'):,g}x"


def race_time(race: Race, contender: str) -> str:
    if contender in race.seconds or contender not in race.steps:
        return duration(race.seconds.get(contender))
    return "cut off"


def ahead(race: Race) -> str:
    if race.speedup is None:
        return "-"
    return f"{race.break_even:,}" if race.break_even else "never"


def suite_verdict(suite: Suite) -> str:
    wins = sum(min(race.seconds.values()) == race.seconds.get(suite.ours) for race in suite.races)
    verdict = f"{suite.ours} is fastest in {wins} of {count(len(suite.races), 'case')}."
    if suite.speedup is None:
        return verdict
    return (
        f"{verdict} Its speed-up over each case's fastest other contender is "
        f"{factor(suite.speedup)} on the geometric mean."
    )
