"""Simulated users on the live services: their traffic, its statistics and its live view."""
