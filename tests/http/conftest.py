"""One ranker with both keys on real Kafka, for all tests that leave it as it was."""

import pytest

from tests.broker.deployment import QUICK, Deployment
from tests.http.api import KEYS, SHOP, Api
from tests.waiting import free_ports


@pytest.fixture(scope="session")
def shop_port():
    """Where a test may serve pages that the ranker allows."""
    return free_ports(1)[0]


@pytest.fixture(scope="session")
def site(kafka, tmp_path_factory, shop_port):
    folder = tmp_path_factory.mktemp("site")
    (users := folder / "users.csv").write_text("user_id,segment,dim_0,dim_1\nann,vip,0.25,-2\n")
    settings = {
        "http.origins": f"{SHOP.upper()}:443/, http://localhost:3000,http://127.0.0.1:{shop_port}",
        "http.kafka_timeout": 60,  # for a busy machine
        "users.file": users,
        "rank.control_share": 1,  # so that every response has propensities
        "service.log_level": "debug",
    }
    with Deployment(kafka, folder, QUICK | KEYS | settings) as deployment:
        yield deployment.init()


@pytest.fixture(scope="session")
def api(site):
    return Api.start(site)
