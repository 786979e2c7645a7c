"""The words for jobs and runs, which the terminal shares with the dashboard."""

from wakeful.insight.words import coming, state_of, status_of

__all__ = ["coming", "state_of", "status_of"]
