"""Trains a polyp detector that has masks enough to adapt the encoder."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from torch import Tensor

from cares.models.encoders import DEPTHS
from cares.progress import Track
from cares_inference.probe.adapters import FROZEN_DEPTHS, Adapters, Stages
from cares_inference.probe.detector import tokens_of
from cares_inference.probe.mask_training import FURTHER, HEAD_RATE, MaskedFrames
from cares_inference.probe.masks import MaskHead
from cares_inference.probe.optimising import optimise
from cares_inference.probe.views import OVERVIEW, View

#: The most steps of each stage. A longer one makes the frozen head rank other hospitals' frames worse.
_PREPARING_STEPS, _ADAPTING_STEPS, _FROZEN_STEPS = 2000, 800, 450
#: Of a head that knows polyps already, and of the adapters. Faster ones distort what the encoder knew.
_PREPARED_HEAD_RATE, _ADAPTER_RATE = 1.5e-3, 3e-4
#: The frame with other colours, focus and framing. Adapting reads only the first depths of a view.
_REFRAMED = View(OVERVIEW.grid, variant=1, reframed=True)
_REFRAMED_AGAIN = replace(_REFRAMED, variant=2, depths=FROZEN_DEPTHS)


def prepare_head(head: MaskHead, frames: MaskedFrames, track: Track) -> None:
    """Train it on the frozen encoder: an untrained head would distort an adapting one (Kumar et al. 2022)."""
    plan = frames.plan(min(60 + 2 * len(frames.masked), _PREPARING_STEPS))
    loss = _loss(head, frames, (_REFRAMED, OVERVIEW), [])
    optimise({head: HEAD_RATE}, loss, plan, decay=0.05, track=track, description="Fitting polyp masks")


def fit_adapted(
    head: MaskHead, adapters: Adapters, frames: MaskedFrames, track: Track, *, further: bool
) -> None:
    """Train a prepared head together with the encoder's adapters."""
    plan = frames.plan(min((20 if further else 100) + len(frames.masked) // 2, _ADAPTING_STEPS))
    pace = FURTHER if further else 1
    rates = {head: _PREPARED_HEAD_RATE * pace, adapters: _ADAPTER_RATE * pace}
    with adapters.attached(frames.cache.encoder) as stages:
        loss = _loss(head, frames, (_REFRAMED_AGAIN, _REFRAMED, OVERVIEW), stages)
        optimise(rates, loss, plan, decay=0.03, track=track, description="Adapting the encoder")


def fit_frozen(head: MaskHead, frames: MaskedFrames, track: Track, *, further: bool) -> None:
    """Train the second head. It sees only plain frames, and so errs differently from the first."""
    plan = frames.plan(min(60 + 2 * len(frames.masked), _FROZEN_STEPS))
    rates = {head: HEAD_RATE * (FURTHER if further else 1)}
    loss = _loss(head, frames, (OVERVIEW,), [])
    optimise(rates, loss, plan, decay=0.05, track=track, description="Fitting a second polyp head")


def _loss(
    head: MaskHead, frames: MaskedFrames, views: Sequence[View], stages: Stages
) -> Callable[[list[int]], Tensor]:
    """Each time that a frame is drawn, it is shown in the next of the views."""
    visits = Counter[int]()

    def view_of(index: int) -> View:
        visits[index] += 1
        return views[(visits[index] + index) % len(views)]

    def loss(indices: list[int]) -> Tensor:
        states, pixels, targets = frames.batch(indices, [*map(view_of, indices)], DEPTHS - len(stages))
        return head.loss(OVERVIEW.patches(tokens_of(frames.cache.encoder, stages, states)), pixels, targets)

    return loss
