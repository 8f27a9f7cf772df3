"""Check and time the engine on a GPU beside the CPU. Needs only the engine's own dependencies.

PYTHONPATH=engine:client python -m benchmarks.gpu [ROWS ...]
"""

import sys
import time

import pyarrow as pa
import torch

from benchmarks import generated
from unskew_engine.jobs import Inputs, run_job
from unskew_engine.models.families import make_model
from unskew_engine.tables.reading.typing import typed_table
from unskew_engine.tables.training import TrainingSet
from unskew_schemas.explain import ExplainOptions, WhatIf
from unskew_schemas.models import Recipe
from unskew_schemas.tables import TableSpec

# Networks train in single precision, where the order of sums changes the path that they take.
TOLERANCES = {"logistic": 0.002, "svm": 0.002, "mlp": 0.05}


def run(tables, kind, device, **options):
    start = time.perf_counter()
    training = TrainingSet.of(tables[0], Recipe(**generated.RECIPE, kind=kind))
    asked = ExplainOptions(privileged=generated.PRIVILEGED, **options)
    model = make_model(training, torch.device(device))
    result = run_job("explain", asked, Inputs(tables[1]), model).result
    return time.perf_counter() - start, result


def compare(rows, kind, device):
    """Seconds on the CPU and on the device. Raises if the CPU gives its patterns other effects."""
    frames = generated.mixed(rows).frames()
    tables = [typed_table(pa.table(frame), TableSpec()) for frame in frames]
    (theirs, on_cpu), (ours, found) = (run(tables, kind, each) for each in ("cpu", device))
    findings = found.causes + found.explanations
    patterns = [WhatIf(pattern=each.pattern) for each in findings]
    checked = run(tables, kind, "cpu", patterns=patterns)[1]
    assert abs(found.gap - on_cpu.gap) <= TOLERANCES[kind] * abs(on_cpu.gap)
    for each, again in zip(findings, checked.explanations, strict=True):
        assert abs(each.responsibility - again.responsibility) <= TOLERANCES[kind]
    best = (on_cpu.causes + on_cpu.explanations)[0]
    assert findings[0].interestingness >= 0.9 * best.interestingness
    return theirs, ours


def main(sizes):
    if not torch.cuda.is_available():
        sys.exit("torch sees no GPU.")
    print(torch.cuda.get_device_name(), f"beside {torch.get_num_threads()} CPU threads")
    # Small runs check every family, and take the cost of compiling and of starting CUDA.
    for rows, kind in [*((20_000, kind) for kind in TOLERANCES), *((n, "logistic") for n in sizes)]:
        cpu, gpu = compare(rows, kind, "cuda")
        print(f"{rows:,} rows, {kind}: CPU {cpu:.1f} s, GPU {gpu:.1f} s, {cpu / gpu:.1f} times")


if __name__ == "__main__":
    main([int(each) for each in sys.argv[1:]] or [1_000_000, 10_000_000])
