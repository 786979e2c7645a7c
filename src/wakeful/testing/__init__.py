"""For your tests: the real engine and store on a virtual clock, and an agent that costs nothing."""

from wakeful.testing.clock import VirtualClock
from wakeful.testing.fakes import FakeAgent
from wakeful.testing.sandbox import Sandbox

__all__ = ["FakeAgent", "Sandbox", "VirtualClock"]
