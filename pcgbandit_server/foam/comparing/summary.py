"""From the finished runs of a comparison to its figures."""

from typing import NamedTuple

from pcgbandit_server.foam.audit import AuditedSolve
from pcgbandit_server.foam.comparing import agreement, fields, pairing
from pcgbandit_server.foam.comparing.histories import Record, histories
from pcgbandit_server.foam.comparing.pairing import TimedRun
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.running.process import Outcome
from pcgbandit_server.report.comparison import (
    OURS,
    OWN,
    SECOND,
    Comparison,
    FieldSeconds,
)

# A solve waits for nothing but its other ranks, so on an idle machine it has a whole core.
IDLE_CORE_SHARE = 0.9
# Ours may also wait this many seconds on an idle one, while it starts its server.
START_WAIT = 0.02


class Solved(NamedTuple):
    case: Case
    outcome: Outcome
    timed: TimedRun
    wrote_fields: bool


def summarise(name: str, rounds: list[dict[str, Solved]], notes: list[str]) -> Comparison:
    """Each round has both sides. The fields are those of the last, which may have a second too."""
    sides, last = (OWN, OURS), rounds[-1]
    timed = [{side: each[side].timed for side in sides} for each in rounds]
    pairs = [dict(zip(sides, pairing.paired(each[OWN], each[OURS]), strict=True)) for each in timed]
    busy = any(_was_busy(each[OWN], each[OURS]) for each in timed)
    samples = {
        s: [run[s].sample(pair[s]) for run, pair in zip(timed, pairs, strict=True)] for s in sides
    }

    # Figures by step and by field are those of the round with the median speed-up.
    seconds = {s: [each.solves_cpu if busy else each.solves for each in samples[s]] for s in sides}
    order = sorted(range(len(rounds)), key=lambda i: seconds[OWN][i] / (seconds[OURS][i] or 1))
    middle = order[(len(order) - 1) // 2]
    runs, solves = timed[middle], pairs[middle]
    steps = min(run.steps for run in runs.values())
    own_fields, our_fields = (pairing.by_field(solves[side], busy) for side in sides)
    shares = {side: runs[side].shares(busy) for side in sides}
    solvers = {OWN: _solver_names(solves[OWN]), OURS: OURS}

    ended, differences, spread = last[OURS].outcome.ok, [], []
    if ended and all(last[side].wrote_fields for side in sides):
        differences = fields.differences(last[OWN].case.path, last[OURS].case.path)
    if SECOND in last:
        if differences and last[SECOND].wrote_fields:
            spread = fields.differences(last[OWN].case.path, last[SECOND].case.path)
        entries = {(each.region, each.entry) for each in solves[OURS]}
        solvers[SECOND] = _solver_names(
            [s for s in last[SECOND].timed.audit if (s.region, s.entry) in entries]
        )
    crash = (
        f"The copy with PCGBandit diverged or failed in step {last[OURS].timed.steps}, "
        "and that with your own solver did not."
    )
    return Comparison(
        case=name,
        steps={side: runs[side].by_step(solves[side], steps, busy) for side in sides},
        field_seconds=[
            FieldSeconds(*key, own_fields[key], our_fields[key]) for key in sorted(our_fields)
        ],
        run_seconds={side: shares[side].seconds for side in sides},
        missed={side: sum(each.missed for each in solves[side]) for side in sides},
        differences=agreement.judged(differences, spread),
        solvers=solvers,
        solves={side: len(solves[side]) for side in sides},
        steps_taken={side: runs[side].steps for side in sides},
        last_times={side: time.name for side in sides for time in last[side].case.times[-1:]},
        ranks=runs[OURS].ranks,
        busy=busy,
        samples=samples,
        shares=shares,
        histories=histories(
            {
                side: Record(each.case.path, each.outcome.log, each.timed.audit)
                for side, each in last.items()
            }
        ),
        notes=notes,
        warnings=pairing.warnings(runs[OWN], runs[OURS]),
        failure=agreement.divergence(differences, spread) if ended else crash,
    )


def _was_busy(own: TimedRun, ours: TimedRun) -> bool:
    waited = sum(each.seconds - each.cpu for each in ours.audit)
    return own.core_share < IDLE_CORE_SHARE or (
        ours.core_share < IDLE_CORE_SHARE and waited > START_WAIT
    )


def _solver_names(solves: list[AuditedSolve]) -> str:
    names = sorted({each.solver for each in solves})
    return "own solver" if OURS in names else ", ".join(names)
