"""Call the engine's audit directly, on logs and on models."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd

from tests.support.in_process import table_of
from unskew_engine.jobs import Inputs, run_job
from unskew_engine.tables.table import Column, Table
from unskew_schemas.audit import AuditOptions

NOW = datetime(2027, 3, 10, 12, tzinfo=UTC)


def audit_log(data, spec=None, uploaded=NOW, **options):
    table = data if isinstance(data, Table) else table_of(pd.DataFrame(data), **spec or {})
    options = AuditOptions(**{"decision_column": "d", "sensitive": ["g"]} | options)
    return run_job(
        "audit", options, Inputs(table, submitted_at=NOW, uploaded_at=uploaded), None
    ).result


def sampled(random, rates, rows, **columns):
    group = np.repeat(np.arange(len(rates)), rows)
    columns |= {"g": group, "d": random.random(len(group)) < np.array(rates)[group]}
    return Table(Column(name, "numeric", each.astype(float)) for name, each in columns.items())


def exactly(**groups):
    """For each group, its favourable and its other decisions."""
    pairs = [(name, d) for name, (yes, no) in groups.items() for d in [1] * yes + [0] * no]
    return pd.DataFrame(pairs, columns=["g", "d"])


def audit_of(model, test, **options):
    table, options = (
        table_of(test),
        AuditOptions(**{"sensitive": ["group"], "explain": False} | options),
    )
    return run_job("audit", options, Inputs(table), model).result
