"""A fixed matrix that multiplies batches of vectors, in single or double precision."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

# Above this share of non-zeros, a dense product is the faster one.
DENSE_SHARE = {"cpu": 0.5, "cuda": 0.05}
MAX_DENSE_CELLS = {"cpu": 1 << 27, "cuda": 1 << 30}
MAX_COPIED_ENTRIES = 8_000_000
ROWS_PER_CHUNK = 1 << 16

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")


class Precisions(dict[torch.dtype, Tensor]):
    """One tensor, converted to each precision on first use."""

    def __init__(self, tensor: Tensor) -> None:
        super().__init__({tensor.dtype: tensor})
        self._original = tensor

    def __missing__(self, dtype: torch.dtype) -> Tensor:
        return self.setdefault(dtype, self._original.to(dtype))


class Product(Protocol):
    def __matmul__(self, vectors: Tensor) -> Tensor: ...


class LinearMap(Product, Protocol):
    @property
    def transposed(self) -> "Product": ...

    @property
    def transposed_squares(self) -> "Product": ...


@dataclass(frozen=True)
class _Transposed:
    dense: Precisions

    def __matmul__(self, vectors: Tensor) -> Tensor:
        return (vectors.T @ self.dense[vectors.dtype]).T


@dataclass(frozen=True)
class _TransposedInPlace:
    """Multiplies by the transpose with no copy, which could be most of a job's memory."""

    entries: scipy.sparse.csr_array
    is_squared: bool

    def __matmul__(self, vectors: Tensor) -> Tensor:
        entries, total = self.entries, np.zeros((self.entries.shape[1], vectors.shape[1]))
        for first in range(0, len(vectors), ROWS_PER_CHUNK):
            starts = entries.indptr[first : first + ROWS_PER_CHUNK + 1]
            cells = slice(starts[0], starts[-1])
            values = np.square(entries.data[cells]) if self.is_squared else entries.data[cells]
            # Set after it is made, because the constructor would copy them.
            part = scipy.sparse.csc_array((len(total), len(starts) - 1))
            part.data, part.indices, part.indptr = (
                values,
                entries.indices[cells],
                starts - starts[0],
            )
            total += part @ vectors[first : first + ROWS_PER_CHUNK].numpy()
        return torch.from_numpy(total).to(vectors.dtype)


class Matrix:
    def __init__(self, entries: scipy.sparse.csr_array, device: torch.device) -> None:
        self.entries = entries
        self.device = device
        self.rows: int = entries.shape[0]
        self.columns: int = entries.shape[1]
        cells = self.rows * self.columns
        is_filled = entries.nnz > DENSE_SHARE[device.type] * cells
        self._is_dense = is_filled and cells <= MAX_DENSE_CELLS[device.type]
        self._is_large = device.type == "cpu" and entries.nnz > MAX_COPIED_ENTRIES
        self._starts, self._indices, values = (
            torch.from_numpy(each).to(device)
            for each in (entries.indptr, entries.indices, entries.data)
        )
        self._values = Precisions(self._sparse(values).to_dense() if self._is_dense else values)

    def __matmul__(self, vectors: Tensor) -> Tensor:
        if self._is_dense:
            return self._values[vectors.dtype] @ vectors
        if vectors.dtype == torch.float32 and vectors.shape[1] >= 2:
            # The same product. For such batches this kernel is at least twice as fast.
            return torch.nn.functional.embedding_bag(
                self._indices,
                vectors.contiguous(),
                self._starts,
                mode="sum",
                per_sample_weights=self._values[torch.float32],
                include_last_offset=True,
            )
        sparse = self._sparse(self._values[torch.float64])
        return (sparse @ vectors.double().contiguous()).to(vectors.dtype)

    def _sparse(self, values: Tensor) -> Tensor:
        shape = self.entries.shape
        return torch.sparse_csr_tensor(
            self._starts, self._indices, values, shape, check_invariants=False
        )

    @cached_property
    def transposed(self) -> Product:
        if self._is_dense:
            return _Transposed(self._values)
        if self._is_large:
            return _TransposedInPlace(self.entries, is_squared=False)
        return Matrix(self.entries.T.tocsr(), self.device)

    @cached_property
    def transposed_squares(self) -> Product:
        if self._is_dense:
            return _Transposed(Precisions(self._values[torch.float64].square()))
        if self._is_large:
            return _TransposedInPlace(self.entries, is_squared=True)
        return Matrix(self.entries.power(2).T.tocsr(), self.device)

    @cached_property
    def pair_count(self) -> int:
        sizes = np.diff(self.entries.indptr).astype(np.int64)
        return int(np.sum(sizes * (sizes + 1) // 2))

    @cached_property
    def pair_products(self) -> "Matrix":
        """Maps row weights `w` to the lower triangle of `Aᵀ diag(w) A`, flattened.

        A whole batch of Hessians then takes one sparse product.
        """
        entries = self.entries.sorted_indices()
        sizes = np.diff(entries.indptr)
        position = np.arange(entries.nnz, dtype=np.int32)
        partners = np.repeat(entries.indptr[1:], sizes) - position
        first_pair = np.cumsum(partners, dtype=np.int32) - partners
        right = np.arange(self.pair_count) - np.repeat(first_pair - position, partners)
        products = np.repeat(entries.data, partners) * entries.data[right]
        cells = entries.indices[right] * self.columns + np.repeat(entries.indices, partners)
        starts = np.append(first_pair, np.int32(self.pair_count))[entries.indptr]
        shape = (self.columns**2, self.rows)
        return Matrix(scipy.sparse.csc_array((products, cells, starts), shape).tocsr(), self.device)
