"""What 7475428 stores beside the model: the joiner's state, an editor's rules and deletions."""

import json
import time

from tests.upgrade.release import COMPILING_S
from tests.waiting import wait_for

SETTINGS = {"surfaces": '{"home": {}}'}
GONE, STAYS = "gone@example.com", "stays@example.com"
PINNED, PIN_SLOT = "item-7", 2
# (rows, clicks) of each item, once `use` has sent the late events.
LEARNED = {
    f"{name}/{slot}": (1, int(slot == clicked))
    for name, clicked in {"clicked": 1, "late": 2, "gone": 1, "gone-late": 1}.items()
    for slot in (1, 2)
}


class StoredState:
    """Has the older release store each kind, and checks that the newer one acts on it."""

    def __init__(self, deployment):
        self._deployment, self._stamp = deployment, time.time()

    def store(self, old, updater):
        """Call this while the older services run, and before any other traffic."""
        deployment = self._deployment
        for name, user_id in (("clicked", STAYS), ("gone", GONE)):
            self._click(name, 1)
            self._show(name, user_id)
        self._show("late", STAYS)
        wait_for(lambda: updater.metric("carousel_rows_learned_total") >= 6, "6 rows", COMPILING_S)
        wait_for(lambda: self._profiles() == {GONE, STAYS}, "both profiles")

        (rules := deployment.folder / "home.json").write_text(
            json.dumps({"pin": {PIN_SLOT: PINNED}})
        )
        old.run(deployment, "rules", "set", "home", rules)
        old.run(deployment, "users", "delete", GONE)

    def use(self):
        """Send the newer services the events that only the stored state can place."""
        self._show("clicked", STAYS)  # repeats, which must not be learned again
        self._click("clicked", 1)
        self._click("late", 2)  # which must find its carousel
        self._click("gone-late", 1)  # from before the deletion, so it must bring no profile back
        self._show("gone-late", GONE)

        deployment = self._deployment
        served = deployment.json("rank", "--surface", "home", "--timeout", 120)
        assert served["items"][PIN_SLOT - 1] == PINNED
        assert deployment.json("rules", "show", "home")["edited"]

    def check_deletion(self):
        """Call this once all is learned."""
        deployment = self._deployment
        deployment.json("export", "--out", log := deployment.folder / "log.jsonl")
        for file in (log, max((deployment.folder / "checkpoints").glob("*.checkpoint"))):
            data = file.read_bytes()
            assert STAYS.encode() in data and GONE.encode() not in data, file
        assert self._profiles() == {STAYS}

    def _profiles(self):
        """Those of the two users that the compacted topic holds."""
        latest = {r.key.decode(): r.value for r in self._deployment.records("profiles")}
        return {user_id for user_id in (GONE, STAYS) if latest.get(user_id)}

    def _show(self, name, user_id):
        shown = {"items": [f"{name}/1", f"{name}/2"], "user_id": user_id, "features": [0.5, 1.0]}
        self._deployment.send("impressions", self._event(name) | shown)

    def _click(self, name, slot):
        self._deployment.send("clicks", self._event(name) | {"item_id": f"{name}/{slot}"})

    def _event(self, name):
        return {"request_id": name, "timestamp": self._stamp}
