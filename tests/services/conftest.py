"""Fixtures for the services on the cluster in memory."""

import pytest

from tests.memory.pipeline import Pipeline
from tests.services.steps import learn


@pytest.fixture
def pipeline(tmp_path):
    """One partition, a window of 10 s, and no service running yet."""
    return Pipeline(tmp_path)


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
