import pytest

from tests.support.deployments import Deployment
from tests.support.servers import postgres_database
from unskew_store.keys import create_key


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    with Deployment(tmp_path, lease_seconds=0.01) as deployment:
        if request.param == "postgres":
            deployment.settings["database_url"] = deployment.enter_context(postgres_database())
        create_key(deployment.store)
        yield deployment.store
