"""Clicks at a real site's rates, on real preferences: the figures of docs/results.md."""
