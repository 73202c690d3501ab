"""From one site's labelled frames to a calibration."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from cares.errors import InputError
from cares.labels.observation import CERTIFYING_SHARE, Observation
from cares.policy.calibration import Calibration
from cares.policy.certificate import POLYP, AnswerKind, Certificate, Guarantee
from cares.policy.familiarity import MAX_IMAGES, NEIGHBOURS, ReferenceSet, place
from cares.policy.marking import Marker
from cares.policy.score import Scorer
from cares.vocabulary.aspects import DEFINITIONS, Aspect, RiskGroup
from cares.vocabulary.entailment import complete
from cares_calibrator.certify import Budget, certify, with_soonest_polyps
from cares_calibrator.curves import curves
from cares_calibrator.ledger import Outcomes
from cares_calibrator.replay import PlacedFrame, outcomes_of, trials_of
from cares_calibrator.rounds import Split, sampled, splits
from cares_calibrator.scoring import fit_scorers, fold_of
from cares_calibrator.starts import fitted_starts, public_starts

#: Enough for each fitting unit to have a full neighbourhood among the others.
FEWEST_FITTING_UNITS = NEIGHBOURS + 1
#: The score stops improving well before this. Every certifying frame is used, however many there are.
_MOST_FITTING_IMAGES = 8192


class TooFewLabelsError(InputError):
    """There are not yet enough labelled units for scores."""


def fit(
    backbone: str,
    observations: Sequence[Observation],
    guarantee: Guarantee,
    *,
    last_label: int = 0,
    withdrawals: Mapping[RiskGroup, int] | None = None,
) -> Calibration:
    """Fit scores and familiarity on the round's fitting units, then certify thresholds on the others.

    A group in `withdrawals` is certified only on frames first labelled after that label's number.
    """
    ordered = sorted(observations, key=lambda one: (one.unit, one.digest))
    rounds = splits(backbone, ordered, fewest=FEWEST_FITTING_UNITS)
    if (shortfall := FEWEST_FITTING_UNITS - len({one.unit for one in sampled(rounds[0].fitting)})) > 0:
        raise TooFewLabelsError(
            f"too few labels to calibrate: label about {_to_label(shortfall)} more "
            "patients or images for scores, and a few hundred for a certificate"
        )
    labelled = _reference_set([*rounds[0].fitting, *rounds[0].certifying])
    # A later round fits a better score on fewer certifying units, which must not cost a bound on polyps.
    fitted: list[_Fitted] = []
    for split in rounds:
        fitted.append(_fit_round(split, labelled, guarantee, withdrawals))
        if all(_polyp_bounds(fitted[-1])):
            break
    best = max(fitted, key=_polyp_bounds)
    seen = {one.unit for one in observations if one.seen}
    return Calibration(
        backbone=backbone,
        certificate=with_soonest_polyps(best.certificate, [one.certificate for one in fitted]),
        curves={
            group: curves(
                [row for one, rows in best.outcomes.rows.items() if _is_in(one, group) for row in rows]
            )
            for group in RiskGroup
        },
        last_label=last_label,
        learned_score=best.scorer.weights is not None,
        certifying_images=len(best.split.certifying),
        fitting_images=min(len(best.split.fitting), _MOST_FITTING_IMAGES),
        training_images=sum(one.unit in seen for one in observations),
        optimistic=best.split.optimistic,
        scorer=best.scorer,
        atlas=best.familiar,
        labelled_frames=labelled,
        labelled_terms=_labelled_terms(ordered),
    )


class _Fitted(NamedTuple):
    split: Split
    familiar: ReferenceSet
    scorer: Scorer
    outcomes: Outcomes
    certificate: Certificate


def _fit_round(
    split: Split, labelled: ReferenceSet, guarantee: Guarantee, withdrawals: Mapping[RiskGroup, int] | None
) -> _Fitted:
    familiar = _reference_set(split.fitting)
    fitting = list(_placed(_thinned(split.fitting, _MOST_FITTING_IMAGES), familiar, labelled, reviews=True))
    scorer, held_out = fit_scorers(trials_of(fitting), trusts_model=split.trusts_model, learns=split.learns)
    guide = outcomes_of(fitting, lambda unit: held_out[fold_of(unit)])
    starts = fitted_starts(guide, guarantee) if split.learns else public_starts(guide)
    outcomes = outcomes_of(_placed(split.certifying, familiar, labelled), lambda _: scorer, withdrawals)
    budget = Budget(
        split.round.polyp_share, split.round.other_share, split.certifying_share, _to_label(split.waiting)
    )
    return _Fitted(
        split, familiar, scorer, outcomes, certify(outcomes, starts, guarantee, budget, withdrawals)
    )


def _polyp_bounds(fitted: _Fitted) -> list[bool]:
    """Whether findings of polyps are certified, and whether absences are."""
    certified = {one.kind for one in fitted.certificate.certified if one.aspect == POLYP}
    return [kind in certified for kind in AnswerKind]


def _is_in(aspect: Aspect, group: RiskGroup) -> bool:
    return DEFINITIONS[aspect].group is group


def _to_label(fitting_units: int) -> int:
    """Only a share of the units that are labelled may fit."""
    return math.ceil(fitting_units / (1 - CERTIFYING_SHARE))


def _thinned(observations: Sequence[Observation], most: int) -> Sequence[Observation]:
    count = len(observations)
    return [observations[step * count // most] for step in range(most)] if count > most else observations


def _reference_set(observations: Sequence[Observation]) -> ReferenceSet:
    kept = _thinned(sampled(observations), MAX_IMAGES)
    return ReferenceSet.fit(
        [one.evidence.embedding for one in kept], [one.held_out for one in kept], [one.unit for one in kept]
    )


def _placed(
    observations: Sequence[Observation],
    familiar: ReferenceSet,
    labelled: ReferenceSet,
    *,
    reviews: bool = False,
) -> Iterator[PlacedFrame]:
    neighbourhoods = place(
        familiar,
        labelled,
        [one.evidence.embedding for one in observations],
        [one.unit for one in observations],
    )
    for one, neighbourhood in zip(observations, neighbourhoods, strict=True):
        labels = {**one.held_out, **one.reviewed} if reviews else one.held_out
        yield PlacedFrame(one.unit, one.evidence, Marker(labels), neighbourhood, one.first_label)


def _labelled_terms(observations: Sequence[Observation]) -> dict[Aspect, tuple[str, ...]]:
    terms: dict[Aspect, set[str]] = defaultdict(set)
    for labels in {tuple(one.held_out.items()) for one in observations if not one.seen}:
        for aspect, value in complete(dict(labels)).values.items():
            terms[aspect].update(value)
    return {aspect: tuple(sorted(found)) for aspect, found in sorted(terms.items())}
