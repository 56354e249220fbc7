"""Fixtures for the services on the cluster in memory."""

import pytest

from tests.memory.pipeline import Pipeline
from tests.services.steps import learn


@pytest.fixture
def policy():
    """A test that is parametrized by `policy` gets a pipeline with that one."""
    return "random"


@pytest.fixture
def pipeline(tmp_path, policy):
    """One partition, a window of 10 s, and no service running yet."""
    return Pipeline(tmp_path, policy__name=policy)


@pytest.fixture
def joiner(pipeline):
    """A running joiner, beside an updater."""
    pipeline.start("updater")
    return pipeline.start("joiner")


@pytest.fixture
def updater(pipeline):
    """A running updater, beside a joiner, that has learned carousels a and b as versions 1, 2."""
    pipeline.send("items", item_id="a/1", active=True)
    pipeline.start("joiner")
    updater = pipeline.start("updater")
    for name in "ab":
        learn(pipeline, name)
    assert pipeline.store.versions() == [2, 1]
    return updater
