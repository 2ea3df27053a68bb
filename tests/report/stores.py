"""Small stores, written as the plugin writes them."""

import json

from typer.testing import CliRunner

from pcgbandit_server.cli.main import app
from pcgbandit_server.store.records import RECORD, Record
from pcgbandit_server.store.runs import RunWriter, store_folder

# Markup, a formula, a terminal escape, Rich markup, Matplotlib's mathtext and an accent.
AWKWARD = '=1+1,"<img src=x onerror=alert(1)>\x1b[31m[/red]$\\frac$é'


def solve(stream=0, arm=0, seconds=1.0, **changes):
    usual = {"time": 1.0, "initial": 1, "target": 1e-4, "reached": 5e-5, "final": 5e-5}
    usual |= {"iterations": 10, "solve": seconds, "probability": 1}
    return Record(stream=stream, arm=arm, seconds=seconds, **usual | changes)


def stream(field="p", entry=None, region="region0"):
    return {"region": region, "field": field, "entry": entry or field, "own": "GAMG"}


def bandit(name="p", streams=(0,), **probabilities):
    return {
        "name": name,
        "streams": list(streams),
        "leader": max(probabilities, key=probabilities.get),
        "arms": list(probabilities),
        "probabilities": list(probabilities.values()),
    }


def estimated(**arms):
    """A bandit that plays the first arm. Each is (cost, deviation), and perhaps a reason."""
    costs, deviations, reasons = zip(*((*arm, "")[:3] for arm in arms.values()), strict=True)
    played = {name: float(i == 0) for i, name in enumerate(arms)}
    return bandit(**played) | {"costs": costs, "deviations": deviations, "reasons": reasons}


def write_run(case, arms, items, streams=None, end=True, application="icoFoam", start=0.0):
    """`arms` are names or {name: config}; `items` are solves and bandits, in order."""
    configs = arms if isinstance(arms, dict) else {name: {} for name in arms}
    writer = RunWriter(case, application, start)
    writer.add_event(
        start,
        streams=[item | {"id": i} for i, item in enumerate(streams or [stream()])],
        arms=[{"id": i, "name": name, "config": configs[name]} for i, name in enumerate(configs)],
    )
    time = start
    for item in items:
        if isinstance(item, Record):
            writer.add_solves(RECORD.pack(*item))
            time = item.time
        else:
            writer.add_event(time, bandits=[item])
    if end:
        writer.close()
    return writer


def write_comparison(case, /, own, ours, **others):
    content = {"format": 1, "steps": {"own": own, "PCGBandit": ours}} | others
    store_folder(case).mkdir(parents=True, exist_ok=True)
    (store_folder(case) / "comparison.json").write_text(json.dumps(content))


def write_awkward(case):
    streams = [stream(AWKWARD, region="-2+3")]
    entry = estimated(**{AWKWARD: (1, 0.1), "own": (2, 0.2), "lu": (9, 1, f"of {AWKWARD}")})
    entry |= {"name": AWKWARD, "remark": f"Mind {AWKWARD}."}
    items = [solve(), entry, solve(arm=1, time=2.0)]
    write_run(case, [AWKWARD, "own"], items, streams, application=AWKWARD)


def command(*arguments, status=0):
    result = CliRunner().invoke(app, [str(a) for a in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result
