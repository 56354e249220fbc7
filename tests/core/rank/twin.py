"""Ranking under rules, written plainly: one request and one item at a time, on dicts."""

from collections import Counter, defaultdict


def texts(value):
    values = value if isinstance(value, list) else [] if value is None else [value]
    return {
        str(v).lower() if isinstance(v, bool) else v if isinstance(v, str) else f"{v:g}"
        for v in values
    }


def meets(attributes, where):
    def holds(value, condition):
        if not isinstance(condition, dict):
            return bool(texts(value) & texts(condition))
        if "min" in condition or "max" in condition:
            if type(value) not in (int, float):
                return False
            if not condition.get("min", value) <= value <= condition.get("max", value):
                return False
        return not texts(value) & texts(condition.get("not"))

    return all(holds(attributes.get(name), condition) for name, condition in where.items())


class Twin:
    """One request. `rules` are the surface's and then the request's."""

    def __init__(self, items, rules, size, candidates=None, exclude=()):
        self.items = {item: own | {"item_id": item} for item, own in items.items()}
        self.rules, self.size = rules, size
        self.allowed = [
            item
            for item in (items if candidates is None else items.keys() & candidates)
            if item not in exclude
            and all(meets(self.items[item], r.get("filter", {})) for r in rules)
        ]
        self.pinned = {}
        for slot, item in (pin for r in rules for pin in sorted(r.get("pin", {}).items())):
            if (
                slot <= size
                and slot not in self.pinned
                and item in self.fitting(self.pinned.values())
            ):
                self.pinned[slot] = item

    def within_caps(self, listed):
        return all(
            count <= most
            for r in self.rules
            for name, most in r.get("max_per", {}).items()
            for count in Counter(t for i in listed for t in texts(self.items[i].get(name))).values()
        )

    def fitting(self, listed):
        return [i for i in self.allowed if i not in listed and self.within_caps([*listed, i])]

    def boost(self, item):
        factor = 1
        for boost in (boost for r in self.rules for boost in r.get("boost", ())):
            factor *= boost["by"] if meets(self.items[item], boost["where"]) else 1
        return factor

    def best(self, scores):
        slots = dict(self.pinned)
        for slot in range(1, self.size + 1):
            if slot not in slots and (fitting := self.fitting(slots.values())):
                slots[slot] = max(fitting, key=lambda item: scores[item] * self.boost(item))
        return [slots[slot] for slot in sorted(slots)]

    def random_chances(self):
        """The exact chance of each (place, item), by going through every list."""
        chances = defaultdict(float)

        def grow(slots, chance):
            free = [slot for slot in range(1, self.size + 1) if slot not in slots]
            if free and (fitting := self.fitting(slots.values())):
                for item in fitting:
                    grow(slots | {free[0]: item}, chance / len(fitting))
            else:
                for place, slot in enumerate(sorted(slots)):
                    chances[place, slots[slot]] += chance

        grow(self.pinned, 1.0)
        return chances
