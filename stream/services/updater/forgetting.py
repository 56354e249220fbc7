"""Keeps deleted users, and those who have been away too long, out of profiles and histories."""

from collections.abc import Iterable
from math import inf

from stream.core.observation import Observation
from stream.core.profiles import Profiles
from stream.core.user_context import strip
from stream.kafka import topics
from stream.kafka.deletions import DeletionsReader
from stream.services.loop import Context
from stream.services.updater.histories import HistoryKeeper
from stream.wire.checkpoint import Progress

_EVERY_S = 5  # as each time goes through all profiles and histories
_REST = 5  # times what that took, if it is longer


class Forgetting:
    """Follows the deletions topic for the updater."""

    def __init__(self, context: Context, histories: HistoryKeeper) -> None:
        topics.create_missing(context.broker, context.settings.topics, ["deletions"])
        self._reader = DeletionsReader(context.broker, context.settings)
        self.deletions = self._reader.deletions
        self._context, self._histories = context, histories
        self._looked_at, self._rest = -inf, 0.0

    def strip(self, observations: Iterable[Observation]) -> None:
        for seen in observations:
            if self.deletions.covers(seen.user_id, seen.time):
                strip(seen)

    def apply(self, profiles: Profiles, progress: Progress, now: float) -> bool:
        """Drop what is due, and return whether that calls for a new checkpoint."""
        if abs(now - self._looked_at) < max(_EVERY_S, self._rest):
            return False
        names, deletions = self._context.settings.topics, self.deletions
        # The first time, any deletion may be news to the checkpoint.
        fresh = self._reader.poll() | (deletions.times.keys() if self._looked_at == -inf else set())
        if fresh:
            self._histories.forget(deletions.among(self._histories.user_ids(), fresh))
        self._rest = _REST * (self._context.clock() - now)
        fresh = {user for user in fresh if progress.deleted.get(user) != deletions.times[user]}
        self._looked_at, before = now, len(profiles.by_user)
        for user_id in deletions.among(profiles.by_user, fresh) if fresh else ():
            profiles.remove(user_id)
            self._context.writer.send(names.name("profiles"), None, user_id.encode())
        progress.deleted |= {user: deletions.times[user] for user in fresh}
        deleted = len(profiles.by_user) < before
        profiles.expire(now - names.profile_retention)
        return deleted

    def close(self) -> None:
        self._reader.close()
