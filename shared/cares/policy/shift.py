"""Whether a source's frames have moved away from the labelled ones. It needs no labels.

A frame's rank is the share of labelled frames that lie nearer to the other labelled frames than it does: a
conformal score (Vovk, Gammerman and Shafer, 2005), uniform while nothing has changed. Page's CUSUM (1954)
adds up the evidence that high ranks have become common, or low ones rare.
"""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

#: How many of a source's latest frames are looked at.
WINDOW = 200
#: The log-likelihood ratio that raises the alarm.
ALARM = math.log(100_000)
#: One patient's frames are all alike, so it takes several patients to raise the alarm.
_MOST_FROM_ONE_UNIT = ALARM / 2.5

#: Ranks fall into three bands. An unchanged source is allowed more high ranks than the 15% and 5% that are
#: expected, because the labelled frames are only a sample of it.
_EDGES = (0.8, 0.95)
_UNCHANGED, _SHIFTED = np.array([0.72, 0.2, 0.08]), np.array([0.35, 0.35, 0.3])
_EVIDENCE: list[float] = np.log(_SHIFTED / _UNCHANGED).tolist()
#: Another tower's frames may be far from none of the labelled ones, but close to none either. Many single
#: patients are like that too, so only a unit's first frame tells the lowest ranks apart.
_FIRST_EDGES = (0.4, *_EDGES)
_FIRST_UNCHANGED, _FIRST_SHIFTED = np.array([0.38, 0.4, 0.16, 0.06]), np.array([0.03, 0.48, 0.31, 0.18])
_FIRST_EVIDENCE: list[float] = np.log(_FIRST_SHIFTED / _FIRST_UNCHANGED).tolist()


def has_shifted(frames: Iterable[tuple[str, float]]) -> bool:
    """Whether the alarm goes off within these frames, each a unit and a rank, oldest first."""
    total = 0.0
    by_unit: dict[str, float] = defaultdict(float)
    met: set[str] = set()
    for unit, rank in frames:
        edges, by_band = (_EDGES, _EVIDENCE) if unit in met else (_FIRST_EDGES, _FIRST_EVIDENCE)
        met.add(unit)
        evidence = by_band[sum(rank >= edge for edge in edges)]
        step = min(evidence, _MOST_FROM_ONE_UNIT - by_unit[unit])
        by_unit[unit] += step
        total += step
        if total >= ALARM:
            return True
        if total <= 0:
            total = 0
            by_unit.clear()
    return False
