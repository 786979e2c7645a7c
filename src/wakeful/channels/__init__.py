"""The ways to reach a person: webhooks, Apprise URLs and files."""

from wakeful.channels.monitor import ping
from wakeful.channels.targets import check_target, open_target

__all__ = ["check_target", "open_target", "ping"]
