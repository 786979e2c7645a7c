"""Any agent that speaks the Agent Client Protocol on its standard input and output."""

from importlib import import_module
from importlib.util import find_spec

from wakeful.errors import needs_extra
from wakeful.model.context import RunFailed
from wakeful.runners.outside.agent import OutsideAgent
from wakeful.runners.outside.errand import Errand

# The names, in rules, of the protocol's kinds of tool that have no like among ours.
FETCH, OTHER = "Fetch", "Other"


class AcpAgent(OutsideAgent):
    honours = frozenset({"allow", "deny", "mcp_servers"})

    def check(self) -> None:
        for rule in (*self.allow, *self.deny):
            if rule.tool[0].isupper() and str(rule) not in (FETCH, OTHER):
                raise self.cannot_follow(rule, f"the protocol has only kinds of tool, so write {FETCH} or {OTHER}")

    def preflight(self) -> str:
        if not find_spec("acp"):
            message = needs_extra("an ACP agent", "acp")
            raise RunFailed(message, reason="preflight")
        # The SDK is slow to import, and this is off the engine's loop.
        import_module("wakeful.runners.outside.acp_turn")
        return super().preflight()

    async def run(self, errand: Errand) -> str:
        from wakeful.runners.outside.acp_turn import AcpTurn

        return await AcpTurn(self, errand).take()
