"""How many clicks each policy loses: the figures of docs/results.md."""
