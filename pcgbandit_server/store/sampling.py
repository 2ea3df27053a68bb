"""Samples of a long run's solves, and exact sums of the solves that they leave out."""

import random
from collections import Counter
from typing import NamedTuple

import numpy as np

from pcgbandit_server.store.records import RECORD, Record, Status
from pcgbandit_server.store.runs import MEASURES, SOLVE, SUMS, RunReader

# The plugin's rule and its reasons are in client/sampler.hpp.
WHOLE_SOLVES, WHOLE_TRIAL, RATE = 200_000, 8, 10_000
_BATCH = 4096  # records that are summed at once


class Sampler:
    """Decides which solves of a run are stored, and sums up the others."""

    def __init__(self) -> None:
        self._seen = 0
        self._sums, self._dropped = np.empty(0, SUMS), bytearray()
        self._late: Counter[tuple[int, int]] = Counter()
        self._random = random.Random(0)

    def keeps(self, record: Record) -> bool:
        self._seen += 1
        if self._seen <= WHOLE_SOLVES:
            return True
        self._late[record.stream, record.arm] += 1
        trial = self._late[record.stream, record.arm] <= WHOLE_TRIAL
        if trial or self._random.random() * self._seen < RATE:
            return True
        self._dropped += RECORD.pack(*record)
        if len(self._dropped) >= _BATCH * RECORD.size:
            self._sums = self.take_sums()
        return False

    def take_sums(self) -> np.ndarray:
        """Of the solves that were not kept, since the last call."""
        sums = summed(self._sums, as_sums(np.frombuffer(self._dropped, SOLVE)))
        self._sums, self._dropped = np.empty(0, SUMS), bytearray()
        return sums


class Sample(NamedTuple):
    """Some of a run's stored records, in order, with at least one of each stream and arm."""

    records: np.ndarray
    numbers: np.ndarray
    """Each record's place in the file."""
    weights: np.ndarray
    """The number of solves that each record stands for."""
    left_out: np.ndarray
    """Sums over all the run's other solves, stored or not."""


def draw(run: RunReader, share: float, omissions: list[tuple[int, int]]) -> Sample:
    """About `share` of the records. The arms that played least keep all of theirs.

    `omissions` are the `solves` and `omitted` of the run's events.
    """
    if share < 1:
        pairs, chances, lasts = _chances(run, share)
    records, numbers, left_out = [np.empty(0, SOLVE)], [np.empty(0, int)], run.left_out
    generator = np.random.default_rng(0)
    for places, chunk in run.chunks():
        if share < 1:
            index = np.searchsorted(pairs, _pairs(chunk))
            keeps = (generator.random(len(chunk)) < chances[index]) | (places == lasts[index])
            left_out = summed(left_out, as_sums(chunk[~keeps]))
            places, chunk = places[keeps], chunk[keeps]
        records.append(chunk)
        numbers.append(places)
    sample = Sample(np.concatenate(records), np.concatenate(numbers), np.empty(0), left_out)
    return sample._replace(weights=_weights(sample, share, omissions))


def as_sums(records: np.ndarray) -> np.ndarray:
    """Each record as the sums over itself."""
    sums = np.empty(len(records), SUMS)
    for name in ("stream", "arm", "iterations", "setup", "seconds", "overhead"):
        sums[name] = records[name]
    sums["solves"], sums["unfinished"] = 1, records["status"] > Status.EMPTY
    return sums


def summed(*parts: np.ndarray) -> np.ndarray:
    """With one row for each stream and arm."""
    rows = np.concatenate(parts)
    _, first, index = np.unique(_pairs(rows), return_index=True, return_inverse=True)
    sums = rows[first]
    for name in MEASURES:
        sums[name] = np.bincount(index, rows[name], len(sums))
    return sums


def _pairs(rows: np.ndarray) -> np.ndarray:
    return rows["stream"].astype(np.uint32) << 16 | rows["arm"].astype(np.uint32)


def _chances(run: RunReader, share: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs of stream and arm, the chance of their records, and the place of their last."""
    counted: Counter[int] = Counter()
    last: dict[int, int] = {}
    for places, chunk in run.chunks():
        found, at, counts = np.unique(_pairs(chunk)[::-1], return_index=True, return_counts=True)
        counted.update(dict(zip(found.tolist(), counts.tolist(), strict=True)))
        last.update(zip(found.tolist(), places[::-1][at].tolist(), strict=True))
    pairs = sorted(counted)
    counts = np.array([counted[pair] for pair in pairs])
    # The quota at which the pairs, none above it, add up to the share.
    rising = np.sort(counts)
    quotas = (share * run.stored - np.cumsum(rising) + rising) / np.arange(len(pairs), 0, -1)
    return np.array(pairs), quotas.max(initial=0) / counts, np.array([last[p] for p in pairs])


def _weights(sample: Sample, share: float, omissions: list[tuple[int, int]]) -> np.ndarray:
    """Spreads each pair's missing solves over its records, more where the run stored fewer."""
    if not len(sample.left_out):
        return np.ones(len(sample.records))
    stored, omitted = np.maximum.accumulate([(0, 0), *omissions]).T
    gaps = np.interp(sample.numbers + 1, stored, omitted) - np.interp(
        sample.numbers, stored, omitted
    )
    claims = np.maximum((1 + gaps) / min(share, 1) - 1, 1e-9)
    pairs, index = np.unique(_pairs(sample.records), return_inverse=True)
    solves = dict(zip(_pairs(sample.left_out).tolist(), sample.left_out["solves"], strict=True))
    missing = np.array([solves.get(pair, 0) for pair in pairs.tolist()])
    return 1 + claims * (missing / np.bincount(index, claims))[index]
