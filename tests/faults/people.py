"""People who browse, sign in and ask to be forgotten. It shares no code with the product."""

import json
from collections import Counter, defaultdict
from hashlib import blake2b
from math import inf

HASH_KEY = "a key for tests"  # the services' `users.hash_key`
GRACE_S = 10  # past its time, for which a deletion holds
DAY_S = 86400
SPAN_S = 40  # over which a household acts
LATE_S = 25  # the most that a message is held up
LONGEST_S = SPAN_S + 2 * LATE_S  # from a household's start to about its last message
# Who signs in as whom, in order. A household has two visitors and two users.
SIGN_INS = [
    [],
    [("v", "u")],
    [("v", "u"), ("w", "u")],
    [("v", "u"), ("v", "u")],
    [("v", "u"), ("v", "t")],  # a shared computer
    [("v", "u"), ("u", "t")],  # two accounts are joined
    [("w", "v"), ("v", "u"), ("u", "t")],
    [("u", "t"), ("v", "u")],  # an account is used again after it was joined
]


class People:
    """Makes up households' messages, and keeps the account of what each history must end with."""

    def __init__(self, random, items):
        self._random, self._items = random, items
        self.clicks = Counter()  # by item: each was the one slot of a carousel
        self.sent = Counter()
        self._done = []  # (id, time, item, kind, value, event id, request id)
        self._merges = defaultdict(list)  # by visitor: (time, user), the earliest first
        self._deleted = {}  # by id, the time up to which

    def household(self, name, start):
        """Return its messages, as (when sent, topic, key, value)."""
        random, start = self._random, int(start) + 1
        ids = {letter: f"{letter}-{name}" for letter in "tuvw"}
        pairs = random.choice(SIGN_INS)
        times = sorted(random.sample(range(SPAN_S), len(pairs)))
        merges = [(start + t + 0.5, ids[a], ids[b]) for t, (a, b) in zip(times, pairs, strict=True)]
        messages = []
        if random.random() < 0.5:
            gone, at = random.choice([*ids.values()]), start + random.randrange(SPAN_S) + 0.25
            messages.append((at, "deletions", *_deletion(gone, at)))
            self._delete(gone, until := at + GRACE_S, merges)
            # Whoever signs in to a deleted account again does so as a new visitor.
            merges = [m for m in merges if m[0] <= until or m[2] not in self._deleted]
            merges.append((until + 2.5, f"x-{name}", gone))
            messages += self._act(f"x-{name}", int(until) + 1)
        for user in (None, *ids.values()):
            for _ in range(random.randint(1, 5)):
                messages += self._act(user, start + random.randrange(SPAN_S))
            old = start - random.randrange(DAY_S, 300 * DAY_S)
            messages += self._interact(user, old, sent=start + SPAN_S + LATE_S)
        last = defaultdict(float)  # a visitor's merges are sent in order
        for time, visitor, user in merges:
            self._merges[visitor].append((time, user))
            last[visitor] = max(last[visitor] + 0.01, self._delayed(time))
            merge = json.dumps({"user_id": user, "merge_from": visitor, "timestamp": time})
            for sent in (last[visitor], self._delayed(last[visitor]))[: random.randint(1, 2)]:
                messages.append((sent, "interactions", visitor, merge))
        self.sent.update(
            merges=len(merges), deletions=any(i in self._deleted for i in ids.values())
        )
        return messages

    def histories(self):
        """By key, what must be held, in the form of `verify.histories`."""
        found = defaultdict(dict)
        for user, time, item, kind, value, event_id, request_id in sorted(
            self._done, key=lambda done: done[1]
        ):
            if time > self._deleted.get(user, -inf):
                owner, since, visitor = user, -inf, None
                while later := [m for m in self._merges[owner] if m[0] > max(since, time)]:
                    (since, owner), visitor = later[0], user
                key = f"u/{owner}" if user else f"n/{int(time // DAY_S)}/{item}"
                entry = (
                    item,
                    kind,
                    None if request_id else time,
                    value,
                    event_id,
                    request_id,
                    visitor,
                )
                found[key].setdefault((item, kind, request_id or event_id or time), entry)
        return {key: Counter(entries.values()) for key, entries in found.items()}

    def _delete(self, user, until, merges):
        if user not in self._deleted:
            self._deleted[user] = until
            for time, visitor, into in merges:
                if into == user and time <= until:
                    self._delete(visitor, until, merges)

    def _act(self, user, time):
        if not user or self._random.random() < 0.7:
            return self._interact(user, time, time)
        item, name = self._random.choice(self._items), f"own-{len(self._done)}"
        self._done.append((user, time, item, "click", None, None, name))
        self.clicks[item] += 1
        event = {"request_id": name, "timestamp": time}
        shown, click = event | {"items": [item], "user_id": user}, event | {"item_id": item}
        return [
            (self._delayed(time), "impressions", name, json.dumps(shown)),
            (self._delayed(time), "clicks", name, json.dumps(click)),
        ]

    def _interact(self, user, time, sent):
        """Return an interaction, and perhaps repeats. Those of an order have new stamps."""
        random, messages = self._random, []
        time = round(
            time + len(self._done) % 200 / 1000, 3
        )  # so that no two of one user are the same
        item, is_order = random.choice(self._items), random.random() < 0.3
        kind, value, event_id = ("order", 9.5, f"e{len(self._done)}") if is_order else [None] * 3
        fields = {"user_id": user, "item_id": item, "kind": kind, "value": value}
        for copy in range(random.choice([1, 1, 2, 3])):
            stamp = round(time + is_order * copy / 100, 3)
            self._done.append((user, stamp, item, kind or "view", value, event_id, None))
            key = random.choice([user or item, f"any-{random.randrange(99)}"])
            message = json.dumps(fields | {"timestamp": stamp, "event_id": event_id})
            messages.append((self._delayed(sent), "interactions", key, message))
        self.sent["interactions"] += len(messages)
        return messages

    def _delayed(self, time):
        return time + 0.25 + self._random.choice([0, 0, self._random.uniform(0, LATE_S)])


def _deletion(user, time):
    """The key and the value of a record of the deletions topic."""

    def hashed(text):
        key = blake2b(HASH_KEY.encode()).digest()
        return f"{int.from_bytes(blake2b(text.encode(), key=key, digest_size=8).digest()) >> 1:x}"

    return hashed(user), json.dumps({"user": hashed(user), "key": hashed(""), "time": time})
