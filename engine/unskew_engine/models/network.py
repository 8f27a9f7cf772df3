"""The `mlp` model."""

from dataclasses import dataclass

import torch
from torch import Tensor

from unskew_engine.arrays import Floats
from unskew_engine.models.encoding import Encoder
from unskew_engine.models.layers import Jacobian, linearise, scores_of
from unskew_engine.models.model import Model, State, remembered
from unskew_engine.models.network_training import Trainer
from unskew_engine.tables.table import Table
from unskew_engine.tables.training import TrainingSet


def network_model(training: TrainingSet, device: torch.device, state: State) -> Model:
    trainer = Trainer(training, device, encoder=None)
    flat = remembered(state, "parameters", lambda: trainer.train(training.weights[None], [0]))
    fit = NetworkPredictor(trainer, flat.to(device))
    learner = NetworkLearner(
        device, None if trainer.convention.refits_encoding else trainer.encoder
    )
    return Model(training, learner, fit, fit, "mlp", device, state, trainer.parameter_count)


@dataclass(frozen=True)
class NetworkLearner:
    device: torch.device
    encoder: Encoder | None
    """The encoding of the first fit, if retrains keep it. None if each fits its own."""

    def fit(self, training: TrainingSet, seed: int = 0) -> "NetworkPredictor":
        trainer = Trainer(training, self.device, self.encoder)
        return NetworkPredictor(trainer, trainer.train(training.weights[None], [seed]))


@dataclass(frozen=True)
class NetworkPredictor:
    trainer: Trainer
    parameters: Tensor
    """Shaped [1, all parameters]."""

    def predict(self, table: Table) -> Floats:
        layers, inputs = self.trainer.layers(self.parameters), self.trainer.encode(table)
        return scores_of(layers, self.trainer.activation, inputs)[:, 0].cpu().numpy()

    def linearise(self, table: Table) -> tuple[Tensor, Jacobian]:
        """The scores, and their derivatives by the parameters."""
        layers, inputs = self.trainer.layers(self.parameters), self.trainer.encode(table)
        return linearise(layers, self.trainer.activation, inputs)
