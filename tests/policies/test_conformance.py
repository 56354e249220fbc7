"""What every policy in the registry must do."""

import copy

import numpy as np
import pytest

from stream import config, policies
from stream.batch import EMPTY, Users
from stream.config.learning import PolicySettings
from stream.core.learn import Batch
from stream.core.user_context import pack
from stream.errors import CarouselError
from stream.offline.simulation import Scenario, Simulation
from stream.world import small_world
from tests.policies.lists import carousels, expected, learner, nobody, policy, scores, teach, users

every_policy = pytest.mark.parametrize("name", policies.POLICIES)


def random_batch(rng, items=6, time=0.0, count=150):
    who = users(rng.normal(size=(count, 3)), rng.integers(4, size=count), rng.random(count) < 0.9)
    lists = rng.permuted(np.tile(np.arange(items), (count, 1)), axis=1)[:, :4]
    lists[::7, -1] = EMPTY
    return carousels(lists, (rng.random(lists.shape) < 0.2) & (lists != EMPTY), 2, who, time)


def assert_same(arrays, others):
    assert arrays.keys() == others.keys()
    for key, array in arrays.items():
        np.testing.assert_array_equal(array, others[key], err_msg=key, strict=True)


def assert_servable(taught, who, items):
    for array in (*taught.export().values(), *taught.state().values()):
        assert array.dtype.kind in "biuf" and np.isfinite(array).all()
    drawn, chances = scores(taught, who), expected(taught, who)
    for array in (drawn.mean, drawn.mean if drawn.variance is None else drawn.variance):
        assert (array.shape, array.dtype) == ((len(who), items), np.float32)
        assert np.isfinite(array).all()
    assert drawn.variance is None or (drawn.variance >= 0).all()
    assert chances.shape == (len(who), items) and ((chances >= 0) & (chances <= 1)).all()


@every_policy
@pytest.mark.parametrize(("items", "width"), [(0, 0), (0, 2), (3, 0), (3, 2)])
def test_serves_before_any_update(name, items, width):
    assert_servable(policy(name, items, width), users(np.ones((4, width))), items)


@every_policy
@pytest.mark.parametrize("feedback", ["prefix", "examination", "attention"])
def test_restoring_and_going_on_is_an_uninterrupted_run(name, feedback):
    settings = {"name": name, "feedback": feedback, "features": 3, "clusters": 2}
    settings["half_life"] = 4 if feedback == "prefix" else 0
    rng, steady, stopped = np.random.default_rng(0), learner(6, **settings), learner(6, **settings)
    for time, count in enumerate([150, 5, 150, 300, 5, 40]):
        batch = random_batch(rng, time=time, count=count)
        steady.learn(Batch(batch))
        stopped.learn(Batch(batch))
        state, catalogue = copy.deepcopy(stopped.state()), stopped.items
        for array in state.values():
            array.flags.writeable = False  # as they come from a checkpoint
        stopped = learner(seed=time + 1, **settings)
        stopped.restore(state, catalogue)
    assert_same(steady.model().exported, stopped.model().exported)
    assert_same(steady.state(), stopped.state())


@every_policy
def test_exports_and_states_are_unaffected_by_later_updates(name):
    rng, taught = np.random.default_rng(0), learner(6, name=name, features=3, half_life=1)
    taught.learn(Batch(random_batch(rng)))
    handed = [taught.model().exported, taught.state()]
    copies = copy.deepcopy(handed)
    taught.learn(Batch(random_batch(rng, time=1)))
    for arrays, before in zip(handed, copies, strict=True):
        assert_same(arrays, before)


@every_policy
def test_a_slot_of_weight_zero_teaches_nothing(name):
    who, exports = users([[0.0], [1.0]]), []
    for unseen, clicked in ((1, False), (2, True)):
        taught = policy(name, 3, 1)
        teach(taught, who, [[0, unseen]] * 2, [[True, clicked]] * 2, [[1, 0]] * 2)
        exports.append(taught.export())
    assert_same(*exports)


@every_policy
def test_keeps_what_it_knows_when_items_and_features_arrive(name):
    taught = policy(name, 2)
    teach(taught, nobody(200), [[0, 1]] * 200, [[n % 2, n % 20 == 0] for n in range(200)])
    taught.grow(3, 2)
    who = users([[0.1, 0.2], [0.3, -0.1]])
    teach(taught, who, [[2], [2]], [[0], [0]])
    assert_servable(taught, who, 3)
    chances = expected(taught, who)
    assert (chances[:, 0] > chances[:, 1]).all()
    np.testing.assert_allclose(taught.expect(who, np.array([[1, 0]] * 2)), chances[:, 1::-1], 1e-4)


@every_policy
def test_forgetting_lets_new_evidence_win(name):
    taught, who = policy(name, 2), nobody(1000)
    teach(taught, who, [[0, 1]] * 1000, [[n % 2, n % 10 == 0] for n in range(1000)])
    taught.forget(0.01)
    teach(taught, who[:200], [[0, 1]] * 200, [[n % 10 == 0, n % 2] for n in range(200)])
    np.testing.assert_allclose(expected(taught, who[:1]), [[0.12, 0.48]], atol=0.05)
    taught.forget(0)
    assert_servable(taught, who[:1], 2)


HARD_FEATURES = {
    "huge": lambda rng: rng.choice([-1e30, -9e14, 9e14, 1e30], size=3),
    "huge at times": lambda rng: rng.normal(size=3) * rng.choice([1, 1, 1, 1e14]),
    "tiny": lambda rng: rng.normal(size=3) * [1e-17, 1e-30, 1e-44],
    "constant": lambda rng: np.array([0, 7, 9e14]),
    "collinear": lambda rng: np.full(3, rng.normal() * 1e9),
}


@every_policy
@pytest.mark.parametrize("kind", HARD_FEATURES)
def test_hard_features_and_an_item_always_clicked_stay_finite(name, kind):
    rng, taught = np.random.default_rng(0), policy(name, 3, 3, clusters=2)
    for count in (1, 2, 500, 3, 50):
        rows = [pack(HARD_FEATURES[kind](rng).tolist()) for _ in range(count)]
        who = Users.unpack(rows, [None] * count, 3)
        teach(taught, who, [[0, 1, 2]] * count, [[1, 0, n % 2] for n in range(count)])
        assert_servable(taught, who, 3)
    assert_servable(taught, users([[9e14, -9e14, 0]]), 3)


@pytest.mark.parametrize("name", [name for name in policies.POLICIES if name != "random"])
def test_learns_to_beat_its_first_blind_round(name):
    flags = {"policy.name": name, "rank.size": 4, "join.visible": 4, "xquad.kind": "off"}
    simulation = Simulation(small_world(), config.load(flags), Scenario(15, 1000, "swipe"), 0)
    regret = [simulation.step().regret for _ in range(15)]
    assert regret[-1] < 0.85 * regret[0]


def test_an_unknown_name_suggests_the_nearest():
    with pytest.raises(CarouselError, match="Did you mean logistic-ts"):
        policies.create(PolicySettings(name="logistic_ts"), np.random.default_rng(0))
