"""The two recipe conventions: scikit-learn's `C` and PyTorch's `weight_decay`."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unskew_engine.models.encoding import INTERCEPT, Encoder, NumberFeature, weighted_medians
from unskew_engine.numerics.matrix import Matrix
from unskew_engine.numerics.newton import Penalty
from unskew_engine.tables.table import Table
from unskew_schemas.base import Notice
from unskew_schemas.models import ModelParams

# The smallest penalty, per unit of row weight. Without one, classes that can be separated perfectly
# have no optimum.
WEAKEST_PENALTY = 1e-10


class Convention:
    def __init__(self, params: ModelParams, total_weight: float) -> None:
        self.refits_encoding = params.weight_decay is None
        asked = (params.weight_decay or 0) * total_weight
        asked = 1 / (params.C or 1) if self.refits_encoding else asked
        self.strength = max(asked, WEAKEST_PENALTY * total_weight)
        self.damping = self.strength - asked
        self.per_row = 0.0 if self.refits_encoding else self.strength / total_weight
        """How much of the penalty goes away when one unit of row weight is removed."""

    def notices(self) -> list[Notice]:
        message = (
            f"The penalty was too weak to guarantee a finite fit, so damping of {self.damping:.2g} "
            "was added to the summed loss."
        )
        return [Notice(code="damping", message=message)] if self.damping else []


@dataclass(frozen=True)
class LinearPenalties:
    """The penalty of a linear model, for any rows that remain.

    Under `C` a retrain fits its scaler and imputer again. With a free intercept, rescaling a
    feature equals rescaling its penalty, and a new median equals a shift of the indicator's
    weight. So no retrain has to encode the table again.
    """

    convention: Convention
    table: Table
    encoder: Encoder
    design: Matrix

    def penalty(self, weights: Tensor) -> Penalty:
        size, batch = self.encoder.size, weights.shape[1]
        total = weights.sum(dim=0)
        gapped = [
            f for f in self.encoder.numbers if f.indicator_scale and self.convention.refits_encoding
        ]
        source = torch.tensor([f.slot for f in gapped], dtype=torch.long, device=weights.device)
        if not self.convention.refits_encoding:
            strength = (self.convention.per_row * total).expand(size, batch)
            return Penalty(strength, weights[:0], source, source)

        mean = self.design.transposed @ weights / total
        square = self.design.transposed_squares @ weights / total
        shear = self.median_shifts(gapped, weights)
        shear *= weights.new_tensor([f.indicator_scale for f in gapped])[:, None]
        mean[source] += shear * mean[source + 1]
        square[source] += shear**2 * square[source + 1]
        variance = square - mean**2
        variance[variance <= 1e-13 * square] = 1
        strength = weights.new_full((size, batch), self.convention.strength)
        strength[self.encoder.scaled_slots] *= variance[self.encoder.scaled_slots]
        strength[INTERCEPT] = 0
        return Penalty(strength, shear, source, source + 1)

    def median_shifts(self, features: list[NumberFeature], weights: Tensor) -> Tensor:
        """How far each feature's median moves on a retrain, in encoded units."""
        shifts = np.zeros((len(features), weights.shape[1]))
        for place, feature in enumerate(features if self.convention.refits_encoding else []):
            column = self.table[feature.name]
            present = ~column.missing
            remaining = weights.cpu().numpy()[present]
            medians = weighted_medians(column.values[present], remaining, feature.median)
            shifts[place] = (medians - feature.median) / feature.scale
        return weights.new_tensor(shifts)
