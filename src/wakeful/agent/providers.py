"""Makes a pydantic-ai model for a route, or says what is missing. Nothing here costs money."""

import inspect
import os
import socket
import urllib.request
from typing import Any
from urllib.parse import urlsplit

from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, infer_model, known_model_names
from pydantic_ai.providers import Provider, infer_provider, infer_provider_class

from wakeful.agent.routes import Route
from wakeful.errors import did_you_mean, quoted
from wakeful.model.context import RunFailed
from wakeful.system.secrets import MissingSecret, read_secret

OLLAMA_URL = "http://localhost:11434/v1"
CONNECT_SECONDS = 5


def hosted_model(route: Route, secrets: set[str]) -> Model:
    """Blocks. Adds the key that it used to `secrets`."""
    try:
        return infer_model(route.model, provider_factory=lambda name: _provider(name, route, secrets))
    except (MissingSecret, UserError, ImportError) as error:
        raise RunFailed(str(error), reason="preflight") from None


def _provider(name: str, route: Route, secrets: set[str]) -> Provider[Any]:
    try:
        kind = infer_provider_class(name)
    except ValueError:
        known = {model.partition(":")[0] for model in known_model_names()} | {"local", "ollama", "openrouter"}
        raise UserError(f"there is no provider {quoted(name)}.{did_you_mean(name, known)}") from None

    options: dict[str, Any] = {}
    if auth := route.auth:
        # Left to itself, a provider would send the key in its usual variable to this profile's endpoint.
        options["api_key"] = read_secret(env=auth.env, file=auth.file, command=auth.command) if auth.given else "none"
        options |= {"base_url": auth.base_url} if auth.base_url else {}
    if name == "anthropic" and "base_url" in options:
        # Its SDK adds this itself, where OpenAI's expects to be given it.
        options["base_url"] = options["base_url"].rstrip("/").removesuffix("/v1")
    if name == "ollama" and not os.environ.get("OLLAMA_BASE_URL"):
        options.setdefault("base_url", OLLAMA_URL)
    if key := (options["api_key"] if auth and auth.given else kind.credential_from_env()):
        secrets.add(key)

    if not options:
        try:
            return infer_provider(name)
        except UserError:
            if not kind.credential_env_vars or key:
                raise
            raise MissingSecret(
                f"there is no key: set {kind.credential_env_vars[0]} where the scheduler runs, "
                "or give the agent an auth profile in the config"
            ) from None
    if name.startswith("gateway/"):
        from pydantic_ai.providers.gateway import gateway_provider

        gateway: Provider[Any] = gateway_provider(name.removeprefix("gateway/"), **options)
        return gateway
    accepted = inspect.signature(kind).parameters
    if "base_url" in options and (other := next((n for n in ("azure_endpoint", "api_base") if n in accepted), None)):
        options[other] = options.pop("base_url")
    for option in options.keys() - accepted.keys():
        raise UserError(f"the provider {name} takes no {option} from an auth profile: set it up by its own variables")
    return kind(**options)


def endpoint_of(model: Model) -> str:
    """Without any user name, password or query."""
    url = urlsplit(model.base_url or "")
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}"


def probe(model: Model) -> None:
    """Opens a connection to the endpoint and sends nothing. Behind a proxy that would prove nothing."""
    url = urlsplit(model.base_url or "")
    if not url.hostname or (urllib.request.getproxies() and not urllib.request.proxy_bypass(url.hostname)):
        return
    try:
        socket.create_connection(
            (url.hostname, url.port or (443 if url.scheme == "https" else 80)), CONNECT_SECONDS
        ).close()
    except (OSError, ValueError) as error:
        raise unreachable(model, error) from None


def unreachable(model: Model, cause: object) -> RunFailed:
    message = f"the endpoint {endpoint_of(model)} cannot be reached ({cause}). Check that it is up, and its address."
    return RunFailed(message, reason="preflight", passing=True)
