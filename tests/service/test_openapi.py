import pytest
import yaml

from scripts.write_openapi import OPENAPI_FILE, current_openapi
from unskew_schemas import kinds, resources

WITH_EXAMPLES = [
    "Dataset",
    "ModelRequest",
    "Model",
    "ExplainRequest",
    "SuspectsRequest",
    "AuditRequest",
    "RepairRequest",
    "ScheduleRequest",
    "WebhookRequest",
    "Job",
    "Problem",
]


def test_the_committed_description_is_current():
    assert yaml.safe_load(OPENAPI_FILE.read_text()) == current_openapi(), (
        "run scripts/write_openapi.py"
    )


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_examples_fit_their_schemas(name):
    examples = current_openapi()["components"]["schemas"][name]["examples"]
    assert examples
    for example in examples:
        (getattr(resources, name, None) or getattr(kinds, name)).model_validate(
            example, extra="forbid"
        )
