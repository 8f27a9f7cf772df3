"""Train several networks at once, each on its own weighting of the same rows.

They share one seeded order of rows, so two of them differ by their data and not by chance.
"""

from itertools import pairwise
from math import cos, pi, sqrt
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from unskew_engine.arrays import Floats
from unskew_engine.errors import InputError
from unskew_engine.models.conventions import Convention
from unskew_engine.models.encoding import Encoder
from unskew_engine.models.layers import ACTIVATIONS, backward, forward
from unskew_engine.tables.table import Table
from unskew_engine.tables.training import TrainingSet

# The rows in each step of Adam.
BATCH_ROWS = 512
DEFAULT_HIDDEN = 10
DEFAULT_STEPS = 400
# Adam's usual decay rates.
MOMENTUM, SQUARE_MOMENTUM = 0.9, 0.999
MAX_PARAMETERS = 2_000_000


class Trainer:
    def __init__(
        self, training: TrainingSet, device: torch.device, encoder: Encoder | None
    ) -> None:
        rows, params = training.distinct, training.recipe.params
        self.encoder = encoder or Encoder(rows.table, training.features, rows.weights)
        self.convention = Convention(params, float(rows.weights.sum()))
        self.activation = ACTIVATIONS[params.activation or "tanh"]
        self.seed = params.seed or 0
        hidden = (
            params.hidden if isinstance(params.hidden, list) else [params.hidden or DEFAULT_HIDDEN]
        )
        widths = [self.encoder.size - 1, *hidden, 1]
        self.shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(widths)]
        self.parameter_count = sum(inputs * outputs for inputs, outputs in self.shapes)
        if self.parameter_count > MAX_PARAMETERS:
            raise InputError(
                f"The network would have {self.parameter_count:,} parameters, and the limit is "
                f"{MAX_PARAMETERS:,}. Use smaller layers or fewer features.",
                "params.hidden",
            )
        self.steps = params.steps or max(DEFAULT_STEPS, training.table.rows // BATCH_ROWS + 1)
        self._learning_rate = 0.1 / sqrt(max(*hidden, DEFAULT_HIDDEN))
        self._device = device
        self._training = training
        self._encoded = WeakKeyDictionary[Table, Tensor]()
        self.inputs = self.encode(rows.table)

    def encode(self, table: Table) -> Tensor:
        if table not in self._encoded:
            features = self.encoder.recipe_features(table).astype(np.float32)
            self._encoded[table] = torch.from_numpy(features.toarray()).to(self._device)
        return self._encoded[table]

    def penalised(self) -> Tensor:
        """1 for each parameter that the convention penalises. `C` leaves the biases free."""
        mask = torch.ones(1, self.parameter_count, device=self._device)
        for layer in self.layers(mask):
            layer[:, 0] = float(not self.convention.refits_encoding)
        return mask

    def layers(self, parameters: Tensor) -> list[Tensor]:
        """Views of parameters that are shaped [networks, all parameters]."""
        parts = parameters.split([inputs * outputs for inputs, outputs in self.shapes], dim=1)
        return [part.view(-1, *shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def train(self, row_weights: Floats, seeds: list[int]) -> Tensor:
        """Adam with a cosine schedule. `row_weights` is shaped [networks, rows].

        `seeds` are added to the recipe's seed for the first weights.
        Each network's scaler is folded into its first layer, so that all take the same inputs.
        """
        convention, tensor = self.convention, self.inputs.new_tensor
        index = torch.from_numpy(self._training.distinct.index).to(self._device)
        labels, batches = tensor(self._training.favorable), self._batches()
        # Scaled so that a batch's weighted sum estimates the mean loss.
        weights = tensor(row_weights / row_weights.mean(axis=1, keepdims=True) / batches.shape[1])
        totals = row_weights.sum(axis=1, keepdims=True)
        strength = (
            convention.strength / totals if convention.refits_encoding else convention.per_row
        )
        decay = self.penalised() * tensor(strength)
        shift, stretch = self._scalers(row_weights)

        parameters = tensor(np.stack([self._first_parameters(self.seed + seed) for seed in seeds]))
        layers = self.layers(parameters)
        velocity, square = torch.zeros_like(parameters), torch.zeros_like(parameters)

        def folded_first_layer() -> Tensor:
            folded = layers[0] * stretch
            folded[:, :1] -= shift.mT @ layers[0]
            return folded

        for step, rows in enumerate(batches, start=1):
            inputs, network = self.inputs[index[rows]], [folded_first_layer(), *layers[1:]]
            outputs = forward(network, self.activation, inputs)
            errors = outputs[-1].sigmoid_().sub_(labels[rows]).mul_(weights[:, None, rows])
            first, *later = backward(network, self.activation, outputs, errors)
            by_folded = (first @ inputs).mT
            parts = [by_folded * stretch - shift * by_folded[:, :1]]
            for hidden, sensitivity in zip(outputs, later, strict=False):
                parts += [sensitivity.sum(dim=2), hidden @ sensitivity.mT]
            gradient = torch.cat([part.flatten(1) for part in parts], 1).addcmul_(parameters, decay)

            velocity.lerp_(gradient, 1 - MOMENTUM)
            square.lerp_(gradient.square_(), 1 - SQUARE_MOMENTUM)
            rate = self._learning_rate * (1 + cos(pi * (step - 1) / self.steps)) / 2
            rate *= sqrt(1 - SQUARE_MOMENTUM**step) / (1 - MOMENTUM**step)
            parameters.addcdiv_(velocity, square.sqrt().add_(1e-9), value=-rate)
        layers[0].copy_(folded_first_layer())
        return parameters

    def _first_parameters(self, seed: int) -> Floats:
        """Uniform, scaled after Glorot and Bengio."""
        random = np.random.default_rng([seed, 0])
        return np.concatenate(
            [random.uniform(-1, 1, shape).ravel() * sqrt(6 / sum(shape)) for shape in self.shapes]
        )

    def _batches(self) -> Tensor:
        """Row numbers, shaped [steps, rows]: shuffled passes over the table, end to end."""
        rows = self._training.table.rows
        size, random = min(BATCH_ROWS, rows), np.random.default_rng([self.seed, 1])
        passes = [random.permutation(rows) for _ in range(self.steps * size // rows + 1)]
        order = np.concatenate(passes)[: self.steps * size].reshape(self.steps, size)
        return torch.from_numpy(order).to(self._device)

    def _scalers(self, row_weights: Floats) -> tuple[Tensor, Tensor]:
        """Under `C`, `x·stretch - shift` standardises each number over the rows that remain."""
        shift = self.inputs.new_zeros(len(row_weights), self.encoder.size, 1)
        stretch = torch.ones_like(shift)
        if self.convention.refits_encoding:
            slots, index = self.encoder.scaled_slots, self._training.distinct.index
            numbers = self.inputs[:, slots].double()
            shares = np.stack([np.bincount(index, each / each.sum()) for each in row_weights])
            mean, square = (numbers.new_tensor(shares) @ each for each in (numbers, numbers**2))
            variance = square - mean**2
            scale = variance.where(variance > 1e-10 * square, 1).rsqrt()
            shift[:, slots, 0], stretch[:, slots, 0] = (mean * scale).float(), scale.float()
        return shift, stretch
