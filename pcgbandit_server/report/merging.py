"""Sort each run's solves into bandits, and join the runs by name."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pcgbandit_server.store.runs import RunReader
from pcgbandit_server.store.sampling import Sample, draw

from .results import RunSummary, Snapshot, StreamSummary

SAMPLED_SOLVES = 250_000  # over all runs: 16 MB, and above what a run stores whole
CHARTED_SNAPSHOTS = 20_000  # over all bandits: some 30 MB, and a thousand for each that is charted
_LAST = 1 << 62  # past any record's number


class Part(NamedTuple):
    """One bandit's solves in one run. Ids in `sample` and from `read` are the bandit's places."""

    run: int
    reader: RunReader
    spans: list[tuple[int, int, int]]
    """Its streams' ids, each with the numbers of the records from which and to which it counts."""
    streams: dict[int, int]
    arms: dict[int, int]

    def rows(self, records: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Which are the bandit's. A killed job may have left ids undeclared, and those are not."""
        streams, own = np.ascontiguousarray(records["stream"]), np.zeros(len(records), bool)
        for stream, *ends in self.spans:
            start, end = np.searchsorted(numbers, ends)
            own[start:end] |= streams[start:end] == stream
        rows = np.flatnonzero(own)
        return rows[np.isin(records["arm"][rows], list(self.arms))]

    def placed(self, rows: np.ndarray) -> np.ndarray:
        for column, places in [("stream", self.streams), ("arm", self.arms)]:
            table = np.zeros(max(places, default=0) + 1, int)
            table[list(places)] = list(places.values())
            rows[column] = table[rows[column].astype(int)]
        return rows

    def read(self) -> Iterator[np.ndarray]:
        for numbers, records in self.reader.chunks():
            yield self.placed(records[self.rows(records, numbers)])


@dataclass
class Merged:
    """One bandit over the runs so far. Records name arms and streams by their place here."""

    learning: bool = False
    leader: str = ""
    arms: dict[str, int] = field(default_factory=dict)
    configs: dict[str, dict[str, Any]] = field(default_factory=dict)
    streams: dict[StreamSummary, int] = field(default_factory=dict)
    statistics: dict[str, Any] = field(default_factory=dict)
    history: list[Snapshot] = field(default_factory=list)
    estimates: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The learner's last cost and deviation, by arm."""
    reasons: dict[str, str] = field(default_factory=dict)
    remark: str = ""
    parts: list[tuple[Part, Sample]] = field(default_factory=list)

    def place_of(self, arm: str) -> int:
        return self.arms.setdefault(arm, len(self.arms))

    def take(self, item: dict[str, Any], run: int, time: float) -> None:
        """An entry of an event's `bandits`."""
        arms, probabilities = item["arms"], item["probabilities"]
        if len(arms) != len(probabilities) or not 0 < sum(probabilities) < float("inf"):
            raise ValueError(f"bandit {item['name']} has no distribution over its arms")
        if self.history and arms == self.history[-1].arms:
            arms = self.history[-1].arms
        else:
            for arm in arms:
                self.place_of(arm)
        self.learning = True
        self.leader = item.get("leader") or arms[int(np.argmax(probabilities))]
        self.place_of(self.leader)
        self.history.append(Snapshot(run, time, arms, probabilities))
        if "costs" in item:
            rows = zip(arms, item["costs"], item.get("deviations", [0] * len(arms)), strict=True)
            self.estimates = {arm: (cost, spread) for arm, cost, spread in rows if cost}
            if not all(0 <= x < float("inf") for pair in self.estimates.values() for x in pair):
                raise ValueError(f"bandit {item['name']} has an impossible estimate")
        if "reasons" in item:
            self.reasons.update(zip(arms, map(str, item["reasons"]), strict=True))
        self.remark = str(item.get("remark", ""))


def merge(runs: list[RunReader], whole_history: bool) -> tuple[list[RunSummary], dict[str, Merged]]:
    bandits: dict[str, Merged] = defaultdict(Merged)
    share = SAMPLED_SOLVES / max(sum(run.stored for run in runs), 1)
    summaries = []
    for index, run in enumerate(runs):
        try:
            summaries.append(_RunMerger(run, index, bandits).merge(share, whole_history))
        except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
            raise run.damaged(f"an event is malformed ({error!r})") from error
    return summaries, bandits


class _RunMerger:
    def __init__(self, run: RunReader, index: int, bandits: dict[str, Merged]) -> None:
        self.run, self.index, self.bandits = run, index, bandits
        self.streams: dict[int, StreamSummary] = {}
        self.arms: dict[int, dict[str, Any]] = {}
        self.configs: dict[str, dict[str, Any]] = {}
        self.statistics: dict[int, dict[str, Any]] = {}
        self.omissions: list[tuple[int, int]] = []
        # For each stream: (the record from which it holds, the bandit that has the stream).
        self.claims: dict[int, list[tuple[int, str]]] = defaultdict(list)

    def merge(self, share: float, whole_history: bool) -> RunSummary:
        events = self.run.events()
        header = last = next(events, {})
        for number, last in enumerate(events):
            self._read(last)
            if not whole_history and number % 100 == 0:
                self._thin_history()
        self._read(self.run.latest)
        sample = draw(self.run, share, self.omissions)

        spans: dict[str, list[tuple[int, int, int]]] = defaultdict(list)
        for stream, claims in self.claims.items():
            # The first claim reaches back: a stream solves before the server has heard of it.
            starts = [0, *(start for start, _ in claims[1:])]
            for (_, name), start, end in zip(claims, starts, [*starts[1:], _LAST], strict=True):
                spans[name].append((stream, start, end))
        for name in spans:
            self._add_part(self.bandits[name], spans[name], sample)
        for name, streams in self._name_unclaimed(sample.records).items():
            self._add_fixed(self.bandits[name], streams, sample)
        return self._summary(header, last, sample)

    def _summary(self, header: dict[str, Any], last: dict[str, Any], sample: Sample) -> RunSummary:
        start, clock = float(header.get("startTime", 0)), self.run.latest or last
        end = sample.records["time"][-1] if len(sample.records) else start
        return RunSummary(
            name=self.run.folder.name,
            application=str(header.get("application", "")),
            ranks=int(header.get("ranks", 1)),
            isa=str(header.get("isa", "")),
            start_time=start,
            end_time=float(self.run.latest.get("time", end)),
            solves=len(sample.records) + int(sample.left_out["solves"].sum()),
            ended=bool(last.get("end")),
            wall_seconds=float(clock["wall"]) if "wall" in clock else None,
        )

    def _read(self, event: dict[str, Any]) -> None:
        for stream in event.get("streams") or []:
            texts = (str(stream.get(key) or "") for key in ["region", "field", "entry", "own"])
            counted = bool((stream.get("controls") or {}).get("deterministic"))
            symmetric = bool(stream.get("symmetric", True))
            self.streams[stream["id"]] = StreamSummary._make([*texts, counted, symmetric])
        self.arms.update({arm["id"]: arm for arm in event.get("arms") or []})
        self.configs.update(event.get("configs") or {})
        self.statistics.update({item["stream"]: item for item in event.get("statistics") or []})
        if event.get("omitted"):
            self.omissions.append((int(event["solves"]), int(event["omitted"])))
        elif "solves" in event:
            self.omissions = [(int(event["solves"]), 0)]
        for item in event.get("bandits") or []:
            name = str(item["name"])
            self.bandits[name].take(item, self.index, float(event["time"]))
            for stream in item["streams"]:
                if not self.claims[stream] or self.claims[stream][-1][1] != name:
                    self.claims[stream].append((int(event["solves"]), name))

    def _thin_history(self) -> None:
        if sum(len(bandit.history) for bandit in self.bandits.values()) > CHARTED_SNAPSHOTS:
            for bandit in self.bandits.values():
                del bandit.history[1:-1:2]

    def _name_unclaimed(self, records: np.ndarray) -> dict[str, list[int]]:
        """A field's entries share a name, unless they ended on different arms or one learns."""
        unclaimed = [stream for stream in self.streams if stream not in self.claims]
        known = np.isin(records["stream"], unclaimed) & np.isin(records["arm"], list(self.arms))
        streams, arms = records["stream"][known][::-1], records["arm"][known][::-1]
        played, lasts = np.unique(streams, return_index=True)
        last_arms: dict[str, dict[str, str]] = defaultdict(dict)
        for row in np.sort(lasts)[::-1]:
            stream = self.streams[int(streams[row])]
            last_arms[stream.label][stream.entry] = self.arms[int(arms[row])]["name"]
        taken = {name for claims in self.claims.values() for _, name in claims}
        names: dict[str, list[int]] = defaultdict(list)
        for id in played.tolist():
            name = self.streams[id].label
            if name in taken or len(set(last_arms[name].values())) > 1:
                name += f" (entry {self.streams[id].entry})"
            names[name].append(id)
        return names

    def _add_part(self, bandit: Merged, spans: list[tuple[int, int, int]], whole: Sample) -> Sample:
        spans = [span for span in spans if span[0] in self.streams]
        part = Part(self.index, self.run, spans, {}, dict.fromkeys(self.arms, 0))
        rows = part.rows(whole.records, whole.numbers)
        # Sums have no place in the run, and go with their stream's last bandit.
        sums = whole.left_out[part.rows(whole.left_out, np.full(len(whole.left_out), _LAST - 1))]
        records = whole.records[rows]
        for id, _, _ in spans:
            part.streams[id] = bandit.streams.setdefault(self.streams[id], len(bandit.streams))
            bandit.statistics = self.statistics.get(id, bandit.statistics)

        bandit.configs |= {name: self.configs[name] for name in bandit.arms if name in self.configs}
        part.arms.clear()
        for id in np.union1d(records["arm"], sums["arm"]).astype(int).tolist():
            name = str(self.arms[id]["name"])
            part.arms[id] = bandit.place_of(name)
            bandit.configs[name] = dict(self.arms[id].get("config") or {})
        own = Sample(
            part.placed(records), whole.numbers[rows], whole.weights[rows], part.placed(sums)
        )
        bandit.parts.append((part, own))
        return own

    def _add_fixed(self, bandit: Merged, streams: list[int], sample: Sample) -> None:
        """With no learner, all the probability is on the arm in play."""
        records = self._add_part(bandit, [(id, 0, _LAST) for id in streams], sample).records
        names = list(bandit.arms)
        changes = np.flatnonzero(np.diff(records["arm"].astype(int), prepend=-1))
        for time, arm in records[["time", "arm"]][changes].tolist():
            bandit.history.append(Snapshot(self.index, time, [names[arm]], [1.0]))
        bandit.learning, bandit.remark, bandit.reasons = False, "", {}
        bandit.leader = names[records["arm"][-1]]
