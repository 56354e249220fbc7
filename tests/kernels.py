"""`make kernels`: compile into the cache what the default policy needs to learn and serve."""

from stream import Recommender
from stream.core.rank import warm_up

warm_up()
recommender = Recommender(seed=0)
recommender.update_items({"item_id": f"i{n}", "active": True} for n in range(20))
recommender.learn(interactions=[{"user_id": n % 50, "item_id": f"i{n % 19}"} for n in range(300)])
for batch in range(3):
    users = [{"user_id": f"u{n}", "features": [n % 2, 1]} for n in range(200)]
    requests = [user | {"request_id": f"r{batch}-{n}"} for n, user in enumerate(users)]
    shown = [{"request_id": r.request_id, "items": r.items} for r in recommender.rank(requests)]
    clicks = [{"request_id": s["request_id"], "item_id": s["items"][1]} for s in shown[::3]]
    recommender.learn(shown, clicks[1:])
    recommender.learn([], clicks[:1])
