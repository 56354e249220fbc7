"""Editors' rules and purchases: what the first cost, and what the second earn."""
