"""Policies among simulated users, with no Kafka."""

from stream.offline.simulation.rounds import Round, Run, Scenario, Simulation, run

__all__ = ["Round", "Run", "Scenario", "Simulation", "run"]
