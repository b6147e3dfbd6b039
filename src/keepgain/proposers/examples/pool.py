"""Which development cases make the most useful examples."""

import random
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from keepgain.cases.case import Case, bare_words

_DIMENSIONS = 4096
_STEM = 6
_ITSELF = 0.3
"""What a case counts for as its own example. An odd or mislabelled case resembles no other, and so comes last."""


class Pool:
    """An example is worth the weight of the cases, of its own label, that it resembles more than earlier examples do.

    Choosing greedily by that worth (facility location) gives typical examples that do not repeat each other.
    """

    def __init__(self, cases: Sequence[Case], usable: Mapping[str, str], *, by_label: bool) -> None:
        self._ids = [case.id for case in cases]
        self._row = {case: row for row, case in enumerate(self._ids)}
        self._usable = np.array([case in usable for case in self._ids])
        # A long case shares words with many others, and is paid for again in every call.
        lengths = np.array([len(usable.get(case.id) or case.input) + 1 for case in cases])
        self._thrift = np.minimum(1, np.median(lengths) / lengths)
        self._labels = np.array([case.expected if by_label else "" for case in cases])
        vectors = np.zeros((len(cases), _DIMENSIONS), np.float32)
        for row, case in enumerate(cases):
            stems = [word[:_STEM] for word in bare_words(case.input).split()]
            vectors[row, [zlib.crc32(stem.encode()) % _DIMENSIONS for stem in stems]] = 1
        vectors *= np.log1p(len(cases) / np.maximum(vectors.sum(0), 1))
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
        self._likeness = (vectors @ vectors.T + 0.01) * (self._labels[:, None] == self._labels)
        np.fill_diagonal(self._likeness, _ITSELF)

    def choose(
        self,
        count: int,
        weights: Mapping[str, float],
        beside: Sequence[str] = (),
        *,
        label: str | None = None,
        without: Sequence[str] = (),
        rng: random.Random | None = None,
    ) -> list[str]:
        """Up to `count` more examples, the most useful first. With `rng`, a different good choice each time."""
        weight = np.array([weights.get(case, 0.0) for case in self._ids])
        rows = [self._row[case] for case in beside if case in self._row]
        # A case that still fails is evidently not served by the examples that resemble it.
        served = self._likeness[rows].max(0, initial=0) * np.where(weight >= 1, 0.5, 1)
        allowed = self._usable & (self._labels == label if label is not None else True)
        allowed[[self._row[case] for case in (*beside, *without) if case in self._row]] = False
        favour = self._thrift * [rng.uniform(0.3, 1) if rng else 1 for _ in self._ids]
        chosen = []
        for _ in range(count):
            worth = np.maximum(self._likeness - served, 1e-6 * (self._likeness > 0)) @ weight * favour * allowed
            if worth.max() <= 0:
                break
            row = int(worth.argmax())
            chosen.append(self._ids[row])
            served, allowed[row] = np.maximum(served, self._likeness[row]), False
        return chosen


def interleaved(cases: Sequence[Case], surplus: Mapping[str, float]) -> list[str]:
    """The labels in turn, ending on those that the model gives too seldom: it leans towards what it read last."""
    seen = Counter[str]()
    places = []
    for case in cases:
        seen[case.expected] += 1
        places.append((-seen[case.expected], -surplus.get(case.expected, 0), case.expected, case.id))
    return [place[-1] for place in sorted(places)]
