"""For your tests: the real engine and store on a virtual clock, and an agent that costs nothing."""

from wakeful.testing.fakes import Asked, FakeAgent, FakeReceiver, Received
from wakeful.testing.sandbox import Sandbox

__all__ = ["Asked", "FakeAgent", "FakeReceiver", "Received", "Sandbox"]
