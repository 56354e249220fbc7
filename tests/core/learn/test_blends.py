import numpy as np
import pytest
from scipy.special import expit

from stream.batch import Carousels, Users
from stream.core.learn.blends import Blends

SOURCES = {"home": "for_you", "product": "similar"}


def carousels(rng, count, surface, spread=(1, 1)):
    users, slots = Users.unpack([None] * count, [None] * count, 0), np.zeros((count, 3), int)
    taste = rng.normal(2, 1, (count, 3, 2)) * spread
    return Carousels(
        users, (), slots, slots > 0, np.full(count, 3), np.zeros(count), [surface] * count, taste
    )


def teach(blends, surface, betas, batches=20, count=2_000):
    rng = np.random.default_rng(0)
    for _ in range(batches):
        shown = carousels(rng, count, surface)
        clicks = rng.random((count, 3)) < expit(-3 + (shown.taste - 2) @ betas)
        blends.offsets(shown, is_trained=True)
        blends.fit(shown, np.full((count, 3), 0.05), np.ones((count, 3)), clicks.astype(float))


@pytest.mark.parametrize(("batches", "count"), [(20, 2_000), (2_000, 20)])
def test_each_surface_finds_its_own_betas_in_batches_of_any_size(batches, count):
    blends = Blends(SOURCES)
    teach(blends, "home", [0.2, 0.9], batches, count)
    teach(blends, "product", [0.5, -0.4], batches, count)
    served = blends.served(is_trained=True)
    assert served["home"][1:] == pytest.approx([0.2, 0.9], abs=0.06)
    assert served["product"][1:] == pytest.approx([0.5, 0], abs=0.06)  # none goes below 0


def test_offsets_keep_the_mean_click_rate_that_the_policy_has_learned():
    blends = Blends(SOURCES)
    teach(blends, "home", [0.5, 0.5])
    offsets = blends.offsets(carousels(np.random.default_rng(1), 20_000, "home"), True)
    assert np.exp(offsets).mean() == pytest.approx(1, abs=0.05)


def test_taste_starts_at_one_in_a_new_model_or_source_and_at_nought_in_a_trained_one():
    blends = Blends(SOURCES)
    assert blends.served(is_trained=False)["home"].tolist() == [0, 1, 1]
    assert blends.served(is_trained=True)["product"].tolist() == [0, 1, 1]
    blends.offsets(carousels(np.random.default_rng(0), 5, "home", spread=(0, 1)), False)
    assert blends.served(is_trained=True)["home"][1:].tolist() == [0, 1]


def test_its_state_goes_on_where_it_was():
    blends, restored = Blends(SOURCES), Blends(SOURCES)
    teach(blends, None, [0.3, 0.3], batches=2)
    restored.restore(blends.state())
    for each in (blends, restored):
        teach(each, None, [0.3, 0.3], batches=1)
    assert restored.served(True)[""].tolist() == blends.served(True)[""].tolist() != [0, 0, 0]
