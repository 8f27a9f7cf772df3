"""The two hottest loops against one core's limits: `python -m benchmarks.hot_loops`."""

from timeit import repeat

import torch

from benchmarks import generated
from benchmarks.harness import markdown_table
from benchmarks.public_data import ADULT
from tests.support.in_process import fit

BATCH = 32


def seconds(work):
    return min(repeat(work, number=1, repeat=9))


def main():
    torch.set_num_threads(1)
    pairs = fit(ADULT.frames()[0], **ADULT.recipe()).predictor.design.pair_products
    curvatures, square = torch.rand(pairs.columns, BATCH), torch.rand(1024, 1024)
    flops = 2 * pairs.entries.nnz * BATCH / seconds(lambda: pairs @ curvatures) / 1e9
    most_flops = 2 * 1024**3 / seconds(lambda: square @ square) / 1e9

    design = fit(generated.mixed(1_000_000).frames()[0]).predictor.design
    weights, stream = torch.rand(design.columns, 1).double(), torch.rand(100_000_000)
    size = design.entries.data.nbytes + design.entries.indices.nbytes
    speed = size / seconds(lambda: design @ weights) / 1e9
    most_speed = stream.nbytes / seconds(stream.sum) / 1e9
    rows = [
        [
            "Hessians for Newton scores, `real/adult`",
            f"{flops:.0f} GFLOP/s",
            f"{most_flops:.0f}, dense matrix product",
            f"{flops / most_flops:.0%}",
        ],
        [
            "Row scores in a retrain, a million rows",
            f"{speed:.0f} GB/s",
            f"{most_speed:.0f}, summing an array",
            f"{speed / most_speed:.0%}",
        ],
    ]
    print(markdown_table(["Loop", "Rate", "The core's limit", "Share"], rows))


if __name__ == "__main__":
    main()
