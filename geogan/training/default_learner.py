"""The default classifier: a small network that learns the joint opinion of three teachers."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from geogan.model.model import built_up_logits
from geogan.model.network import probabilities
from geogan.training.calibration import Calibration, share_logits, weigh_teachers
from geogan.training.distillation import distil, transfer_set
from geogan.training.edges import EdgeRule
from geogan.training.learners import Learned, OutOfFold, assemble
from geogan.training.places import kept_elsewhere
from geogan.training.problem import Problem
from geogan.training.shares import RESAMPLES, Shares, built_up_margins, cut_for
from geogan.training.teachers import KernelTeacher, Scorer, TreeTeacher
from geogan.training.views import Logarithms
from geogan.typing import Floats, Integers, Mask

TEACHERS = (KernelTeacher(False, 0.45), KernelTeacher(True, 0.1), TreeTeacher())


class DefaultLearner:
    """A `Learner` whose probabilities and cut follow the classes' shares of the image."""

    def __init__(
        self,
        problem: Problem,
        teachers: Sequence[KernelTeacher | TreeTeacher] = TEACHERS,
        resamples: int = RESAMPLES,
    ) -> None:
        self.problem = problem
        self.teachers = teachers
        self.resamples = resamples
        image = problem.pixels if problem.unlabelled is None else problem.unlabelled
        self.logs = Logarithms.fit(problem.samples.features, image)
        self._edges = EdgeRule(problem, self.logs)
        town = problem.built_up[problem.codes]
        self._elsewhere = kept_elsewhere(problem.samples.table, town, problem.folds.fold)
        self._plain: OutOfFold | None = None
        self._fitted: dict[Any, Scorer] = {}

    def cross_validate(self, method: str, counts: Integers | None = None) -> OutOfFold:
        """Cross-validate the teachers, weigh them, and calibrate their sum."""
        if method == "none" and self._plain:
            return self._plain
        problem = self.problem
        outputs = len(built_up_logits(problem.legend))
        scores = np.empty((len(self.teachers), outputs, len(problem.codes)))
        refused = np.empty(len(problem.codes), bool)
        for fold, (_, held_out) in enumerate(problem.folds.splits()):
            scores[..., held_out] = self._scores(method, counts, fold, problem.pixels[held_out])
            refused[held_out] = self._edges.refuses(fold, problem.pixels[held_out])
        weights = weigh_teachers(scores, problem.codes)
        joint = np.tensordot(weights, scores, 1)
        members = [
            asdict(teacher) | {"weight": weight}
            for teacher, weight in zip(self.teachers, weights.tolist(), strict=True)
        ]
        expected = self._faded(joint, self._elsewhere)
        logits = Calibration.fit(expected, problem.codes)(self._faded(joint, ~refused))
        found = OutOfFold(method, counts, expected, logits, members)
        self._plain = found if method == "none" else self._plain
        return found

    def finish(self, found: OutOfFold, share: float | None = None) -> Learned:
        """Estimate the shares, set the cut, and distil the teachers into one network."""
        problem = self.problem
        built_up = problem.built_up
        direction = built_up_logits(problem.legend)
        pixels = transfer_set(problem, found.method)
        image = slice(0 if problem.unlabelled is None else len(problem.unlabelled))
        shares = self._shares() if share is None else self._shares().given(share, built_up)
        held_out = found.logits + share_logits(shares.values)
        logits = Calibration.fit(found.scores, problem.codes)(self._joint(found, pixels))
        logits += share_logits(shares.values)
        cautious = bool(built_up.any() and not built_up.all())
        cut = _cut(shares, built_up, logits[:, image], held_out, problem.codes) if cautious else 0.0

        # The network learns around the cut, where its precision matters.
        network = distil(self.logs, pixels, probabilities(logits + cut * direction), problem.seed)
        network.output[:, -1:] -= cut * direction
        model = replace(assemble(problem, network), cut=cut, cautious=cautious)
        decisions = probabilities(held_out + cut * direction).argmax(axis=0)
        if cautious and image.stop:  # make up for what the network did not learn
            taught = built_up_margins(logits[:, image], built_up) + cut > 0
            margins = built_up_margins(network.logits(pixels[image].T), built_up)
            if 0 < taught.mean() < 1:
                model = replace(model, cut=cut_for(float(taught.mean()), margins))
        return Learned(model, shares, held_out, decisions)

    def _shares(self) -> Shares:
        """Estimate from real pixels alone, so that the area does not rest on a GAN's luck."""
        problem = self.problem
        if problem.unlabelled is None:
            return Shares.unknown(problem.codes)
        plain = self.cross_validate("none")
        image = self._joint(plain, problem.unlabelled)
        units = problem.folds.unit
        return Shares.estimate(
            plain.scores, problem.codes, units, image, problem.built_up, self.resamples
        )

    def _joint(self, found: OutOfFold, pixels: Floats) -> Floats:
        """Return (outputs, rows): the weighed scores of teachers fitted to all the rows."""
        whole = self.problem.whole
        scores = self._scores(found.method, found.counts, whole, pixels)
        joint = np.tensordot([member["weight"] for member in found.members], scores, 1)
        return self._faded(joint, ~self._edges.refuses(whole, pixels))

    def _faded(self, scores: Floats, kept: Floats | Mask) -> Floats:
        """Leave each pixel only so much of its score for any built-up class."""
        return np.where(built_up_logits(self.problem.legend) != 0, kept * scores, scores)

    def _scores(self, method: str, counts: Integers | None, subset: int, pixels: Floats) -> Floats:
        """Return (teachers, outputs, rows), from teachers fitted to one subset of the rows."""
        problem = self.problem
        inputs = self.logs(pixels)
        scores = []
        for teacher in self.teachers:
            used = method if teacher.augmented else "none"
            key = teacher, subset, used, used != "none" and str(counts)
            if key not in self._fitted:
                rows = problem.balancer.training_set(used, subset, counts)
                self._fitted[key] = teacher.fit(rows, self.logs)
            scores.append(self._fitted[key](inputs))
        # Of two classes the score of the second is enough, and far from all labels it fades.
        found = np.array(scores, float)
        if found.shape[1] > 2:
            return found
        return -found[:, :1] if problem.legend.entries[0].built_up else found[:, 1:]


def _cut(shares: Shares, built_up: Mask, image: Floats, held_out: Floats, codes: Integers) -> float:
    """Return the cut at which the teachers' logits map the built-up share."""
    share = float(shares.values[built_up].sum())
    if shares.basis == "unknown":
        return 0.0
    if not image.size:
        weights = (shares.values / np.bincount(codes))[codes]
        return cut_for(share, built_up_margins(held_out, built_up), weights)
    cut = cut_for(share, built_up_margins(image, built_up))
    if shares.basis == "given":
        return cut
    # Calibration is never certain, so it counts a clear-cut rare class short. A cut that took
    # likely pixels from it would only make the map worse.
    return max(cut, 0.0) if share < 0.5 else min(cut, 0.0)
