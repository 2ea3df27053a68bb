"""Sort each run's solves into bandits, and join the runs by name."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pcgbandit_server.store.runs import Run

from .results import Snapshot, Stream

_IDS = 1 << 16


@dataclass
class Merged:
    """One bandit over the runs so far. Records name arms and streams by their place here."""

    learning: bool = False
    leader: str = ""
    arms: dict[str, int] = field(default_factory=dict)
    configs: dict[str, dict[str, Any]] = field(default_factory=dict)
    streams: dict[Stream, int] = field(default_factory=dict)
    statistics: dict[str, Any] = field(default_factory=dict)
    history: list[Snapshot] = field(default_factory=list)
    records: list[tuple[int, np.ndarray]] = field(default_factory=list)

    def place_of(self, arm: str) -> int:
        return self.arms.setdefault(arm, len(self.arms))


def merge(runs: list[Run]) -> dict[str, Merged]:
    bandits: dict[str, Merged] = defaultdict(Merged)
    for index, run in enumerate(runs):
        try:
            _RunMerger(run, index, bandits).merge()
        except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
            raise run.damaged(f"an event is malformed ({error!r})") from error
    return bandits


class _RunMerger:
    def __init__(self, run: Run, index: int, bandits: dict[str, Merged]) -> None:
        self.run, self.index, self.bandits = run, index, bandits
        self.streams: dict[int, Stream] = {}
        self.arms: dict[int, dict[str, Any]] = {}
        self.configs: dict[str, dict[str, Any]] = {}
        self.statistics: dict[int, dict[str, Any]] = {}
        # For each stream: (the record from which it holds, the bandit that has the stream).
        self.claims: dict[int, list[tuple[int, str]]] = defaultdict(list)

    def merge(self) -> None:
        for event in self.run.events:
            self._read(event)
        rows = self._rows_by_stream()
        unclaimed = {stream: rows[stream] for stream in rows if stream not in self.claims}
        fixed = self._name_unclaimed(unclaimed)

        members: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
        for stream, claims in self.claims.items():
            # The first claim reaches back: a stream solves before the server has heard of it.
            own = rows.get(stream, np.empty(0, int))
            parts = np.split(own, np.searchsorted(own, [start for start, _ in claims[1:]]))
            for (_, name), part in zip(claims, parts, strict=True):
                members[name][stream] = np.append(members[name].get(stream, own[:0]), part)
        for name, streams in members.items():
            self._add_records(self.bandits[name], streams)
        for name in fixed:
            self._add_fixed(self.bandits[name], {stream: rows[stream] for stream in fixed[name]})

    def _read(self, event: dict[str, Any]) -> None:
        for stream in event.get("streams") or []:
            texts = (str(stream.get(key) or "") for key in ["region", "field", "entry", "own"])
            counted = bool((stream.get("controls") or {}).get("deterministic"))
            self.streams[stream["id"]] = Stream._make([*texts, counted])
        self.arms.update({arm["id"]: arm for arm in event.get("arms") or []})
        self.configs.update(event.get("configs") or {})
        self.statistics.update({item["stream"]: item for item in event.get("statistics") or []})
        for item in event.get("bandits") or []:
            name, arms, probabilities = str(item["name"]), item["arms"], item["probabilities"]
            if len(arms) != len(probabilities) or not 0 < sum(probabilities) < float("inf"):
                raise ValueError(f"bandit {name} has no distribution over its arms")
            bandit = self.bandits[name]
            if not bandit.history or arms != bandit.history[-1].arms:
                for arm in arms:
                    bandit.place_of(arm)
            bandit.learning = True
            bandit.leader = item.get("leader") or arms[int(np.argmax(probabilities))]
            bandit.place_of(bandit.leader)
            bandit.history.append(Snapshot(self.index, float(event["time"]), arms, probabilities))
            for stream in item["streams"]:
                if not self.claims[stream] or self.claims[stream][-1][1] != name:
                    self.claims[stream].append((int(event["solves"]), name))

    def _rows_by_stream(self) -> dict[int, np.ndarray]:
        """Record numbers, without those whose ids a killed job did not get to declare."""
        streams = np.ascontiguousarray(self.run.solves["stream"])
        declared = np.zeros(_IDS, bool)
        declared[list(self.arms)] = True
        rows = np.flatnonzero(declared[self.run.solves["arm"]])
        rows = rows[np.argsort(streams[rows], kind="stable")]
        parts = np.split(rows, np.flatnonzero(np.diff(streams[rows])) + 1)
        by_stream = {int(streams[part[0]]): part for part in parts if len(part)}
        return {stream: part for stream, part in by_stream.items() if stream in self.streams}

    def _name_unclaimed(self, rows: dict[int, np.ndarray]) -> dict[str, list[int]]:
        """A field's entries share a name, unless they ended on different arms or one learns."""
        last_arms: dict[str, dict[str, str]] = defaultdict(dict)
        for stream in sorted(rows, key=lambda stream: rows[stream][-1]):
            arm = self.arms[int(self.run.solves["arm"][rows[stream][-1]])]
            last_arms[self.streams[stream].label][self.streams[stream].entry] = arm["name"]
        taken = {name for claims in self.claims.values() for _, name in claims}
        names: dict[str, list[int]] = defaultdict(list)
        for stream in rows:
            name = self.streams[stream].label
            if name in taken or len(set(last_arms[name].values())) > 1:
                name += f" (entry {self.streams[stream].entry})"
            names[name].append(stream)
        return names

    def _add_records(self, bandit: Merged, rows: dict[int, np.ndarray]) -> np.ndarray:
        records = self.run.solves.take(np.sort(np.concatenate(list(rows.values())), kind="stable"))
        places = np.zeros(_IDS, np.uint16)
        for stream in rows.keys() & self.streams.keys():
            places[stream] = bandit.streams.setdefault(self.streams[stream], len(bandit.streams))
            bandit.statistics = self.statistics.get(stream, bandit.statistics)
        records["stream"] = places[records["stream"]]

        bandit.configs |= {name: self.configs[name] for name in bandit.arms if name in self.configs}
        for arm in np.flatnonzero(np.bincount(records["arm"])).tolist():
            name = str(self.arms[arm]["name"])
            places[arm] = bandit.place_of(name)
            bandit.configs[name] = dict(self.arms[arm].get("config") or {})
        records["arm"] = places[records["arm"]]
        bandit.records.append((self.index, records))
        return records

    def _add_fixed(self, bandit: Merged, rows: dict[int, np.ndarray]) -> None:
        """With no learner, all the probability is on the arm in play."""
        records = self._add_records(bandit, rows)
        names = list(bandit.arms)
        changes = np.flatnonzero(np.diff(records["arm"].astype(int), prepend=-1))
        for time, arm in records[["time", "arm"]][changes].tolist():
            bandit.history.append(Snapshot(self.index, time, [names[arm]], [1.0]))
        bandit.learning = False
        bandit.leader = names[records["arm"][-1]]
