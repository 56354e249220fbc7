"""Taste on real logs beside its peers, on a generated site, and at scale."""
