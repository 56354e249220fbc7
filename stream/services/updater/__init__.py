"""The updater service: observations in, checkpoints and snapshots out."""

from stream.services.updater.service import Updater

__all__ = ["Updater"]
