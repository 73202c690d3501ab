"""Thresholds with a guarantee, by Learn-then-Test (Angelopoulos, Bates, Candès, Jordan and Lei, 2021).

Each aspect has a δ of its own, for its findings and its absences together. That δ is shared out over the
thresholds before any certifying label is read, and most of it goes to those that are likeliest to pass. A
threshold that passes hands its share on to the next more generous one. This is the graphical procedure of
Bretz, Maurer, Brannath and Posch (2009): the chance that it passes any false bound is at most δ.

The absences of polyps and of abnormalities pass only if their miss bound does too. That costs no δ, since a
threshold that breaks either bound has to pass that bound's test (Berger, 1982).
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cares.policy.certificate import (
    MISS_ASPECTS,
    POLYP,
    AnswerKind,
    Bound,
    Certificate,
    GroupCertificate,
    Guarantee,
    MissRecord,
    denied_by_absence,
)
from cares.vocabulary.aspects import DEFINITIONS, Aspect, RiskGroup
from cares.vocabulary.entailment import Thing
from cares_calibrator.betting import Gains, fewest_units
from cares_calibrator.estimate import more_units
from cares_calibrator.ledger import THRESHOLDS, Ledger, Outcomes
from cares_calibrator.starts import Start, Starts

_FINDING, _ABSENCE = AnswerKind
#: The start's part of a bound's δ. The rest is spread over every fourth threshold.
_START_SHARES = {_FINDING: 0.9, _ABSENCE: 0.5}
#: The findings' part of an aspect's δ. When a start passes, half of its share goes to the absences.
_POLYP_FINDINGS, _OTHER_FINDINGS = 0.95, 0.5


@dataclass(frozen=True)
class Budget:
    """The shares of δ that this round may spend, and what turns certifying units into labelled ones."""

    polyp_share: float = 1
    other_share: float = 1
    certifying_share: float = 1
    #: The units to label before the round opens. Until then nothing passes.
    waiting: int = 0


def _denied(aspect: Aspect, kind: AnswerKind) -> list[Thing]:
    return denied_by_absence(aspect) if kind is _ABSENCE else []


def _levels(start: Start, kind: AnswerKind, delta: float) -> Gains:
    levels = np.zeros(len(THRESHOLDS))
    levels[3::4] = delta * (1 - _START_SHARES[kind]) / len(levels[3::4])
    for position, share in start.items():
        levels[position] += delta * _START_SHARES[kind] * share
    return levels


def _walk(ledgers: Sequence[Ledger], levels: Gains, forks: Collection[int] = ()) -> tuple[list[float], float]:
    """The thresholds that pass in every ledger, and the share of δ that leaves the sequence at `forks`."""
    evidence = np.min([one.evidence for one in ledgers], axis=0)
    passed, level, forked = [], 0.0, 0.0
    for index, (wealth, own) in enumerate(zip(evidence.tolist(), levels.tolist(), strict=True)):
        level += own
        if level > 0 and wealth >= -math.log(level):
            passed.append(float(THRESHOLDS[index]))
            if index in forks:
                level /= 2
                forked += level
        else:
            level = 0
    return passed, forked


class _Search:
    """Certifies one aspect after another. Those that carry a miss bound must come first."""

    def __init__(self, certifying: Outcomes, starts: Starts, guarantee: Guarantee, budget: Budget) -> None:
        self._certifying, self._starts = certifying, starts
        self._guarantee, self._budget = guarantee, budget
        self.bounds: dict[tuple[Aspect, AnswerKind], Bound] = {}

    def deltas(self, aspect: Aspect) -> dict[AnswerKind, float]:
        is_polyp = aspect == POLYP
        delta = self._guarantee.delta * (self._budget.polyp_share if is_polyp else self._budget.other_share)
        if _ABSENCE not in AnswerKind.all_of(aspect):
            return {_FINDING: delta}
        findings = _POLYP_FINDINGS if is_polyp else _OTHER_FINDINGS
        return {_FINDING: delta * findings, _ABSENCE: delta * (1 - findings)}

    def certify(self, aspect: Aspect) -> None:
        deltas = self.deltas(aspect)
        start, ledgers = self._starts(aspect, _FINDING), self._ledgers(aspect, _FINDING)
        levels = _levels(start, _FINDING, deltas[_FINDING])
        passed, handed_on = _walk(ledgers, levels, forks=start if _ABSENCE in deltas else ())
        more = more_units(ledgers, levels)
        self._record(aspect, _FINDING, passed, more)
        if _ABSENCE in deltas:
            to_come = 0 if passed else levels[list(start)].max() / 2
            self._certify_absences(aspect, handed_on, to_come=to_come, when=more)

    def _certify_absences(
        self, aspect: Aspect, handed_on: float, *, to_come: float, when: int | None
    ) -> None:
        """The findings are expected to hand on `to_come` after `when` more units."""
        start, ledgers = self._starts(aspect, _ABSENCE), self._ledgers(aspect, _ABSENCE)
        levels = _levels(start, _ABSENCE, self.deltas(aspect)[_ABSENCE] + handed_on)
        estimates = [more_units(ledgers, levels)]
        if to_come and when and (later := more_units(ledgers, levels + _levels(start, _ABSENCE, to_come))):
            estimates.append(max(when, later))
        self._record(aspect, _ABSENCE, _walk(ledgers, levels)[0], min(filter(None, estimates), default=None))

    def _ledgers(self, aspect: Aspect, kind: AnswerKind) -> list[Ledger]:
        return [
            Ledger.of_errors(self._certifying.rows[aspect], kind, self._guarantee.alpha),
            *(
                Ledger.of_misses(self._certifying.exposures[thing], self._guarantee.miss_bound)
                for thing in _denied(aspect, kind)
                if MISS_ASPECTS[thing] == aspect
            ),
        ]

    def _record(self, aspect: Aspect, kind: AnswerKind, passed: Sequence[float], more: int | None) -> None:
        """Take the most generous threshold that passed, and is no looser than the miss bounds allow."""
        carriers = [
            self.bounds[MISS_ASPECTS[thing], _ABSENCE]
            for thing in _denied(aspect, kind)
            if MISS_ASPECTS[thing] != aspect
        ]
        floor = max((one.threshold or math.inf for one in carriers), default=0)
        threshold = min((one for one in passed if one >= floor and not self._budget.waiting), default=None)
        own = more and max(math.ceil(more / self._budget.certifying_share), self._budget.waiting)
        if passed and max(passed) < floor < math.inf:
            # It waits for a looser miss bound, and not for labels of its own.
            own = None
        needs = [own, *(one.more_units for one in carriers)]
        rows = self._certifying.rows[aspect]
        asserted = [row for row in rows if row.kind is kind and row.score >= (threshold or math.inf)]
        self.bounds[aspect, kind] = Bound(
            aspect=aspect,
            kind=kind,
            threshold=threshold,
            units=len({row.unit for row in rows}),
            answers=sum(row.kind is kind for row in rows),
            asserted=len(asserted),
            errors=sum(row.wrong for row in asserted),
            more_units=0 if threshold else None if None in needs else max(filter(None, needs)),
        )

    def miss_record(self, thing: Thing) -> MissRecord:
        exposures, aspect = self._certifying.exposures[thing], MISS_ASPECTS[thing]
        threshold, units = self.bounds[aspect, _ABSENCE].threshold, len({one.unit for one in exposures})
        fewest = fewest_units(bound=self._guarantee.miss_bound, delta=sum(self.deltas(aspect).values()) / 2)
        return MissRecord(
            units=units,
            images=len(exposures),
            denied=sum(one.score >= (threshold or math.inf) for one in exposures),
            more_units=0 if threshold else max(fewest - units, 0),
        )


def _group(bounds: Sequence[Bound], labels_after: int) -> GroupCertificate:
    threshold = min((one.threshold for one in bounds if one.threshold), default=None)
    return GroupCertificate(
        threshold=threshold,
        units=max((one.units for one in bounds), default=0),
        answers=sum(one.answers for one in bounds),
        asserted=sum(one.asserted for one in bounds),
        errors=sum(one.errors for one in bounds),
        more_units=min((one.more_units for one in bounds if one.more_units is not None), default=None),
        labels_after=labels_after,
        withdrawn=labels_after > 0 and threshold is None,
    )


def certify(
    certifying: Outcomes,
    starts: Starts,
    guarantee: Guarantee,
    budget: Budget,
    after: Mapping[RiskGroup, int] | None = None,
) -> Certificate:
    """The most generous thresholds that can be certified. No certifying unit may have chosen `starts`.

    `after` is recorded as each group's `labels_after`.
    """
    search = _Search(certifying, starts, guarantee, budget)
    labelled = [aspect for aspect in DEFINITIONS if certifying.rows.get(aspect)]
    for aspect in dict.fromkeys((*MISS_ASPECTS.values(), *labelled)):
        search.certify(aspect)
    bounds = [one for one in search.bounds.values() if one.answers or one.aspect == POLYP]
    return Certificate(
        guarantee=guarantee,
        bounds=tuple(bounds),
        groups={
            group: _group(
                [one for one in bounds if DEFINITIONS[one.aspect].group is group], (after or {}).get(group, 0)
            )
            for group in RiskGroup
        },
        denial_threshold=search.bounds[POLYP, _ABSENCE].threshold,
        misses={thing: search.miss_record(thing) for thing in MISS_ASPECTS},
    )


def with_soonest_polyps(served: Certificate, rounds: Sequence[Certificate]) -> Certificate:
    """The served round's certificate, with the labels that polyps need in whichever round needs fewest."""

    def soonest(bound: Bound) -> Bound:
        if bound.aspect != POLYP or bound.threshold:
            return bound
        needs = (other.more_units for one in rounds if (other := one.bound(POLYP, bound.kind)))
        return bound.model_copy(update={"more_units": min(filter(None, needs), default=None)})

    return Certificate(**{**dict(served), "bounds": tuple(map(soonest, served.bounds))})
