"""Feed-forward networks as lists of matrices, and a Jacobian without the matrix.

A layer is shaped [networks, inputs + 1, outputs], with the bias in its first row. Encoded rows come
with a first column of ones. The passes are written out because autograd's bookkeeping would cost
several times the arithmetic of a small network.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

import torch
from torch import Tensor
from torch.nn.functional import pad


@dataclass(frozen=True)
class Activation:
    apply: Callable[[Tensor], Tensor]
    slope_from_output: Callable[[Tensor], Tensor]


ACTIVATIONS = {
    "tanh": Activation(torch.tanh_, lambda output: 1 - output * output),
    "sigmoid": Activation(torch.sigmoid_, lambda output: output - output * output),
    "relu": Activation(torch.relu_, torch.sign),
}


def forward(layers: list[Tensor], activation: Activation, rows: Tensor) -> list[Tensor]:
    """Each layer's outputs, shaped [networks, units, rows]. The last are the scores."""
    networks, inputs, _ = layers[0].shape
    outputs = [(layers[0].mT.reshape(-1, inputs) @ rows.T).view(networks, -1, len(rows))]
    for layer in layers[1:]:
        hidden = activation.apply(outputs[-1])
        outputs.append(torch.baddbmm(layer[:, :1].mT, layer[:, 1:].mT, hidden))
    return outputs


def backward(
    layers: list[Tensor], activation: Activation, outputs: list[Tensor], by_score: Tensor
) -> list[Tensor]:
    """Backpropagate a derivative by the scores to each layer's weighted sums."""
    sensitivities = [by_score]
    for layer, hidden in zip(layers[:0:-1], outputs[-2::-1], strict=True):
        by_output = layer[:, 1:] @ sensitivities[0]
        sensitivities.insert(0, by_output.mul_(activation.slope_from_output(hidden)))
    return sensitivities


def scores_of(layers: list[Tensor], activation: Activation, rows: Tensor) -> Tensor:
    """Shaped [rows, networks]. One network at a time bounds the memory."""
    networks = zip(*(layer.split(1) for layer in layers), strict=True)
    return torch.cat([forward(list(one), activation, rows)[-1][0] for one in networks]).T.double()


def linearise(
    layers: list[Tensor], activation: Activation, rows: Tensor
) -> tuple[Tensor, "Jacobian"]:
    """The scores and the Jacobian of a single network."""
    outputs = forward(layers, activation, rows)
    sensitivities = backward(layers, activation, outputs, torch.ones_like(outputs[-1]))
    inputs = [rows, *(pad(hidden[0].T, (1, 0), value=1) for hidden in outputs[:-1])]
    factors = [(a, b[0].T.contiguous()) for a, b in zip(inputs, sensitivities, strict=True)]
    return outputs[-1][0].T.double(), Jacobian(factors)


@dataclass(frozen=True)
class Jacobian:
    """For one layer, a row's gradient is the outer product of its inputs and its sensitivities.

    Keeping those two factors takes the memory of the activations, whatever the parameters.
    """

    factors: list[tuple[Tensor, Tensor]]

    def __matmul__(self, vectors: Tensor) -> Tensor:
        sizes = [inputs.shape[1] * outputs.shape[1] for inputs, outputs in self.factors]
        total = vectors.new_zeros(len(self.factors[0][0]), vectors.shape[1])
        for (inputs, outputs), part in zip(self.factors, vectors.float().split(sizes), strict=True):
            moved = inputs @ part.reshape(inputs.shape[1], -1)
            total += (moved.view(*outputs.shape, -1) * outputs[:, :, None]).sum(dim=1)
        return total

    @property
    def transposed(self) -> "TransposedJacobian":
        return TransposedJacobian(self.factors)

    @property
    def transposed_squares(self) -> "TransposedJacobian":
        return TransposedJacobian([(inputs**2, outputs**2) for inputs, outputs in self.factors])

    def columns(self, rows: slice, last: int) -> Tensor:
        """Some rows of the matrix itself, for its last parameters."""
        blocks: list[Tensor] = []
        for inputs, outputs in reversed(self.factors):
            needed = last - sum(block.shape[1] for block in blocks)
            if needed > 0:
                used = inputs[rows, -ceil(needed / outputs.shape[1]) :]
                blocks.insert(0, (used[:, :, None] * outputs[rows, None, :]).flatten(1))
        return torch.cat(blocks, dim=1)[:, -last:]


@dataclass(frozen=True)
class TransposedJacobian:
    factors: list[tuple[Tensor, Tensor]]

    def __matmul__(self, vectors: Tensor) -> Tensor:
        parts = [
            inputs.T @ (outputs[:, :, None] * vectors.float()[:, None, :]).flatten(1)
            for inputs, outputs in self.factors
        ]
        return torch.cat([part.view(-1, vectors.shape[1]) for part in parts]).to(vectors.dtype)
