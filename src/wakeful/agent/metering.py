"""Holds an agent to its budgets, one request at a time."""

from wakeful.model.budget import Allowance
from wakeful.model.context import OverBudget, RunContext, RunFailed
from wakeful.model.prices import cost_of, how_to_price
from wakeful.model.run import Usage
from wakeful.system.threads import in_thread


async def before_request(context: RunContext, model: str, input_tokens: int) -> Allowance:
    """Raises where it may not be sent. `input_tokens` is a guess, which is booked should no answer ever come."""

    def check() -> Allowance:
        cost = cost_of(model, context._settings, input_tokens, 0)
        allowance = context._allowance(Usage(requests=1, input_tokens=input_tokens, cost=cost))
        if allowance.spent:
            raise OverBudget(allowance.spent)
        if cost is None and allowance.cost is not None:
            context._allowance()
            raise RunFailed(f"a budget of cost holds for this run, but {how_to_price(model)}", reason="preflight")
        return allowance

    context._model = model
    return await in_thread(check, "wakeful-meter")


async def after_request(context: RunContext, model: str, usage: Usage | None) -> Allowance:
    """On disk when this returns. With no `usage`, the request was turned away and cost nothing."""
    if usage:
        context._charge(model, usage)
    return await in_thread(context._allowance, "wakeful-meter")
