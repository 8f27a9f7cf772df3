"""The kinds of job that a user can submit. A new kind is registered here, and only here.

The rest is found by its name: its checks and its run in `unskew_engine.jobs.KIND`, and its report
in the service's template `KIND.html`.
"""

from dataclasses import dataclass
from typing import Annotated, get_args

from pydantic import Field

from unskew_schemas.audit import AuditRequest, AuditResult
from unskew_schemas.explain import ExplainRequest, ExplainResult
from unskew_schemas.repair import RepairRequest, RepairResult
from unskew_schemas.suspects import SuspectsRequest, SuspectsResult

# Each request has its result at the same place in the other list.
AnyRequest = ExplainRequest | RepairRequest | SuspectsRequest | AuditRequest
AnyResult = ExplainResult | RepairResult | SuspectsResult | AuditResult

JobRequest = Annotated[AnyRequest, Field(discriminator="kind")]


@dataclass(frozen=True)
class JobKind:
    request: type[AnyRequest]
    result: type[AnyResult]


KINDS: dict[str, JobKind] = {
    get_args(request.model_fields["kind"].annotation)[0]: JobKind(request, result)
    for request, result in zip(get_args(AnyRequest), get_args(AnyResult), strict=True)
}
