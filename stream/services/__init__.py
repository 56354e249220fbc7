"""The joiner, updater and ranker, and what they share."""
