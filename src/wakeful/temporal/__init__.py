"""Temporal as the way from engines to a fleet of workers. Only a run's id goes through it."""
