"""What the two presets have in common: cross-validating a training set, then building a model."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from geogan.core.training_pixels import encode
from geogan.model.model import Model
from geogan.model.network import Network, probabilities
from geogan.model.radiometry import MOST_IMAGE_PIXELS, Radiometry
from geogan.training.familiarity import fit_domain
from geogan.training.problem import Problem
from geogan.training.shares import Shares
from geogan.typing import Floats, Integers


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """The predictions for real rows by classifiers that never saw them.

    Attributes:
        method: How scarce classes were topped up.
        counts: With how many rows each; None for enough to balance them.
        scores: The classifiers' joint (outputs, rows), as they are to be calibrated on.
        logits: The same as if all classes were equally common.
        members: The settings and the weight of each classifier.
    """

    method: str
    counts: Integers | None
    scores: Floats
    logits: Floats
    members: list[dict[str, Any]]

    @property
    def probabilities(self) -> Floats:
        """(classes, rows), as if all classes were equally common."""
        return probabilities(self.logits)


@dataclass(frozen=True, eq=False)
class Learned:
    """A model, the classes' shares, and the out-of-fold (outputs, rows) at those shares and cut."""

    model: Model
    shares: Shares
    logits: Floats
    decisions: Integers


class Learner(Protocol):
    """One preset's way of learning a problem."""

    def cross_validate(self, method: str, counts: Integers | None = None) -> OutOfFold:
        """Cross-validate with extra rows that `method` makes inside each fold."""

    def finish(self, found: OutOfFold, share: float | None = None) -> Learned:
        """Fit what cross-validation chose to all rows. `share` is the built-up one, if known."""


def assemble(problem: Problem, network: Network) -> Model:
    """Return the model of a network, with what it should know of its training image."""
    samples = problem.samples
    bands = list(samples.bands)
    source = samples.table if samples.unlabelled is None else samples.unlabelled
    kept = source.iloc[np.random.default_rng(0).permutation(len(source))[:MOST_IMAGE_PIXELS]]
    places = kept.reindex(columns=["lon", "lat"]).to_numpy(float).round(7)
    radiometry = replace(
        Radiometry.of(problem.pixels[:, : len(bands)], samples.units),
        sensor=samples.sensor,
        date=samples.date,
        pixels=kept[bands].to_numpy(np.float32).astype(str).astype(float),  # with no spare digits
        places=places if np.isfinite(places).all() else None,
    )
    inputs = network.inputs(problem.pixels)[:, : len(bands)]
    degrees = samples.table.reindex(columns=["lon", "lat"]).dropna().to_numpy(float)
    return Model(
        samples.features,
        radiometry,
        problem.legend,
        network,
        domain=fit_domain(inputs, problem.codes, problem.folds.fold),
        training_pixels=encode(degrees),
    )
