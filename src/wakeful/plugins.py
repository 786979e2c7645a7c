"""For packages that add a kind of agent, a channel or an importer by entry point."""

from wakeful.importers.found import Chat, Found
from wakeful.importers.source import Source
from wakeful.model.channel import Channel, Message, SendFailed
from wakeful.runners.outside.added import AgentTask

__all__ = ["AgentTask", "Channel", "Chat", "Found", "Message", "SendFailed", "Source"]
