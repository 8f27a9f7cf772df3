"""The two recipe conventions, each as a penalty that depends on the rows that remain.

Under `C` a retrain fits its scaler and imputer again. With a free intercept, rescaling a feature
equals rescaling its penalty, and a new median equals a shift of the indicator's weight. So no
retrain has to encode the table again.
"""

import numpy as np
import torch
from torch import Tensor

from unskew_engine.models.encoding import INTERCEPT, Encoder, NumberFeature, weighted_medians
from unskew_engine.numerics.matrix import Matrix
from unskew_engine.numerics.newton import Penalty
from unskew_engine.options import ModelParams
from unskew_engine.results import Notice
from unskew_engine.training import DistinctRows

# Per unit of row weight. Without it, separable classes have no optimum.
WEAKEST_PENALTY = 1e-10


class Convention:
    def __init__(
        self, params: ModelParams, rows: DistinctRows, encoder: Encoder, design: Matrix
    ) -> None:
        self._rows = rows
        self._encoder = encoder
        self._design = design
        self.refits_encoding = params.weight_decay is None
        total = float(rows.weights.sum())
        asked = 1 / (params.C or 1) if params.weight_decay is None else params.weight_decay * total
        self.strength = max(asked, WEAKEST_PENALTY * total)
        self.damping = self.strength - asked
        self.per_row = 0.0 if self.refits_encoding else self.strength / total
        """The penalty that leaves with one unit of row weight."""

    def penalty(self, weights: Tensor) -> Penalty:
        size, batch = self._encoder.size, weights.shape[1]
        total = weights.sum(dim=0)
        gapped = [f for f in self._encoder.numbers if f.indicator_scale and self.refits_encoding]
        source = torch.tensor([f.slot for f in gapped], dtype=torch.long, device=weights.device)
        if not self.refits_encoding:
            strength = (self.per_row * total).expand(size, batch)
            return Penalty(strength, weights[:0], source, source)

        mean = self._design.transposed @ weights / total
        square = self._design.transposed_squares @ weights / total
        shear = self.median_shifts(gapped, weights)
        shear *= weights.new_tensor([f.indicator_scale for f in gapped])[:, None]
        mean[source] += shear * mean[source + 1]
        square[source] += shear**2 * square[source + 1]
        variance = square - mean**2
        variance[variance <= 1e-13 * square] = 1
        strength = weights.new_full((size, batch), self.strength)
        strength[self._encoder.scaled_slots] *= variance[self._encoder.scaled_slots]
        strength[INTERCEPT] = 0
        return Penalty(strength, shear, source, source + 1)

    def median_shifts(self, features: list[NumberFeature], weights: Tensor) -> Tensor:
        """How far each feature's median moves on a retrain, in encoded units."""
        shifts = np.zeros((len(features), weights.shape[1]))
        for place, feature in enumerate(features if self.refits_encoding else []):
            column = self._rows.table[feature.name]
            present = ~column.missing
            remaining = weights.cpu().numpy()[present]
            medians = weighted_medians(column.values[present], remaining, feature.median)
            shifts[place] = (medians - feature.median) / feature.scale
        return weights.new_tensor(shifts)

    def notices(self) -> list[Notice]:
        message = (
            f"The penalty was too weak to guarantee a finite fit, so damping of {self.damping:.2g} "
            "was added to the summed loss."
        )
        return [Notice(code="damping", message=message)] if self.damping else []
