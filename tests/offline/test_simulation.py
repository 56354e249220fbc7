import numpy as np
import pytest

from stream import config
from stream.core.join import Events, MatchSettings, hold, match
from stream.core.learn import Learner
from stream.events import Click, Impression
from stream.offline.simulation import Run, Scenario, Simulation, run
from stream.offline.simulation.report import summarise
from stream.world import World, small_world
from tests.policies.lists import users


def simulation(world=None, seed=0, count=300, rounds=10, **flags):
    settings = config.load({"xquad.kind": "off", "rank.size": 6} | flags)
    return Simulation(world or small_world(), settings, Scenario(rounds, count, "swipe"), seed)


def test_it_learns_from_the_rows_that_the_joiner_gives():
    played = simulation(**{"policy.taste": False})
    rules = MatchSettings(window=10, visible=3, horizon=10)
    live = Learner(played.settings.learner)
    for item_id in played.world.item_ids:
        live.items.set_active(item_id, True)
    for number in range(3):
        shown, observations = played.step().carousels, []
        for row, items in enumerate(shown.items.astype(str).tolist()):
            request_id, features = f"{number}-{row}", shown.users.features[row].tolist()
            clicks = [Click(request_id, items[slot]) for slot in np.flatnonzero(shown.clicks[row])]
            events = Events()
            for event in (Impression(request_id, items, features=features), *clicks):
                events.add(hold(event, number, number, None))
            observations += match(events, rules).observations
        live.learn(live.encode(observations))
        assert live.items.rows.tolist() == played.learner.items.rows.tolist()
        assert live.items.clicks.tolist() == played.learner.items.clicks.tolist()
    for name, array in live.model().exported.items():
        np.testing.assert_array_equal(array, played.learner.model().exported[name])


def test_the_regret_of_random_lists_by_hand():
    world = World(users([[0.0]]), ["u"], np.array([[0, 0], [0, np.log(1 / 9)]]))  # 0.5 and 0.1
    played = simulation(world, count=20_000, **{"policy.name": "random", "rank.size": 1}).step()
    assert played.regret == pytest.approx(0.4 * (played.carousels.items == 1).sum(), rel=1e-5)
    assert played.regret == pytest.approx(20_000 * 0.2, rel=0.05)
    assert played.reward + played.regret == pytest.approx(20_000 * 0.5)


def test_a_seed_repeats_and_another_differs():
    first, again, other = (run(simulation(seed=seed, rounds=3)) for seed in (1, 1, 2))
    assert first == again != other


def test_the_logistic_policy_beats_clusters_and_those_beat_no_personalisation():
    names = ("logistic-ts", "cluster-ts", "bernoulli-ts")
    regret = [sum(run(simulation(count=1000, **{"policy.name": n})).regret) for n in names]
    assert regret == sorted(regret)


def test_a_new_item_is_tried_even_with_no_exploration():
    whole = small_world()
    loved, hated = np.append(np.zeros(8), 1), np.append(np.zeros(8), -9)
    played = simulation(whole, count=1000, **{"policy.exploration": 0, "policy.trial_rows": 50})
    for _ in range(3):
        played.step()
    played.world = World(whole.users, whole.user_ids, np.vstack([whole.weights, loved, hated]))
    for item_id in ("20", "21"):
        played.learner.items.set_active(item_id, True)
    last = [played.step() for _ in range(6)][-1].carousels.items
    assert (last == 20).any(axis=1).mean() > 0.9
    assert played.learner.items.rows[21] >= 50 and (last == 21).any(axis=1).mean() < 0.005


def test_the_interval_is_students():
    summary = summarise([Run([1, total - 1], {"ctr": total}) for total in (10, 12, 14)])
    assert (summary["cumulative_regret"], summary["ctr"]) == ([1, 12], 12)
    assert summary["high"] == pytest.approx([1, 12 + 4.303 * 2 / np.sqrt(3)], abs=1e-3)


def test_items_that_left_retire_and_their_clicks_still_count():
    played, clicks = simulation(**{"items.retire_after": 2}), 0
    for number in range(6):
        if number == 1:
            played.learner.items.set_active("0", False)
        clicks += played.step().carousels.clicks.sum()

    assert played.learner.items.ids == played.world.item_ids[1:]
    assert played.learner.items.totals[1] == clicks
