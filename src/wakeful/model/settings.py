"""The contents of config.toml."""

import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from wakeful.errors import InvalidInput, did_you_mean, quoted
from wakeful.model.budget import CostLimits, RunLimits, TokenLimits
from wakeful.model.fields import (
    NO_BOOLEAN,
    Count,
    Duration,
    ModelName,
    Name,
    PositiveDuration,
    Text,
    explain,
    with_provider,
)
from wakeful.model.permissions import Rules
from wakeful.model.target import kind_of, normal_target, read_targets
from wakeful.schedules.zones import zone_name

MOST_SLOTS = 10_000
# What the agent is called in session keys where the config names none.
DEFAULT_AGENT = "default"
BUILT_IN = "builtin"
Dollars = Annotated[float, Field(ge=0, le=10**6), NO_BOOLEAN]
Slots = Annotated[int, Field(ge=1, le=MOST_SLOTS), NO_BOOLEAN]


def _beside_the_config(path: str, info: ValidationInfo) -> str:
    """The validation's context is the config file's folder. Processes that share it run in different ones."""
    return path if path.startswith("~") or not info.context else str(Path(info.context, path))


ConfigPath = Annotated[Text, AfterValidator(_beside_the_config)]
ConfigTargets = Annotated[Sequence[str], PlainValidator(lambda given, info: read_targets(given, info.context))]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _no_unknown_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict | cls):
            # The value is not repeated, since it may well be a secret.
            raise ValueError(f"must be a table, with keys from among {', '.join(cls.model_fields)}")
        if isinstance(data, dict):
            for key in data:
                if key not in cls.model_fields:
                    hint = did_you_mean(key, cls.model_fields) or f" The keys here are {', '.join(cls.model_fields)}."
                    raise ValueError(f"there is no key {quoted(key)}.{hint}")
        return data


class Secret(Section):
    """Where a secret is to be found. The secret itself is never in the config or the store."""

    env: Text | None = None
    file: ConfigPath | None = None
    command: Text | None = None

    @field_validator("env")
    @classmethod
    def _is_a_name(cls, env: str | None) -> str | None:
        # The value is not repeated, since it may well be the secret.
        if env and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", env):
            raise ValueError("must be the name of an environment variable, not its value")
        return env

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(source is not None for source in (self.env, self.file, self.command)) > 1:
            raise ValueError("give only one of env, file and command")
        return self

    @property
    def given(self) -> bool:
        return bool(self.env or self.file or self.command)


class AuthProfile(Secret):
    """One way into a provider: a key, an endpoint, or both."""

    # Without one, it serves the provider of the agent's own model.
    provider: Text | None = None
    base_url: Text | None = None

    @model_validator(mode="after")
    def _has_a_key_or_an_endpoint(self) -> Self:
        if not self.given and not self.base_url:
            raise ValueError("say where the key is with env, file or command, or give a base_url that needs none")
        if self.base_url and not self.base_url.startswith(("http://", "https://")):
            raise ValueError("base_url must start with http:// or https://")
        return self


class SecretReference(Secret):
    @model_validator(mode="after")
    def _is_given(self) -> Self:
        if not self.given:
            raise ValueError("say where it is with env, file or command")
        return self


def _reference(value: object) -> object:
    # The value is not repeated, since it may well be the secret.
    if not isinstance(value, dict | SecretReference):
        raise ValueError('must say where the secret is, such as { env = "NAME" } or { file = "PATH" }')
    return value


def _address(value: object, info: ValidationInfo) -> str | SecretReference:
    if isinstance(value, str):
        if kind_of(value) in ("name", "session"):
            raise ValueError("must be a URL or file:PATH")
        return normal_target(value, info.context)
    try:
        return SecretReference.model_validate(_reference(value), context=info.context)
    except ValidationError as error:
        raise ValueError(explain(error)) from None


Reference = Annotated[SecretReference, BeforeValidator(_reference)]
# A URL, or where to find one that has a secret in it.
Address = Annotated[str | SecretReference, PlainValidator(_address)]


class McpServer(Section):
    """A program to start, or a URL."""

    command: list[Text] = []
    url: Text | None = None
    env: dict[str, str | SecretReference] = {}
    headers: dict[str, str | SecretReference] = {}

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError('give either command = ["PROGRAM", "ARGUMENT"] or url')
        return self


def _program_beside_the_config(command: list[str], info: ValidationInfo) -> list[str]:
    return [_beside_the_config(command[0], info), *command[1:]] if command and "/" in command[0] else command


class AgentProfile(Section):
    # Any other kind is an outside agent, which `command` starts.
    kind: Name = BUILT_IN
    command: Annotated[list[Text], AfterValidator(_program_beside_the_config)] = []
    model: ModelName | None = None
    fallbacks: list[ModelName] = []
    auth: list[str] = []
    instructions: str | None = None
    workspace: ConfigPath | None = None
    allow: Rules = ()
    deny: Rules = ()
    sandbox: bool = False
    # Whether the sandbox has the network.
    network: bool = False
    # Variables that the shell gets although they look like keys.
    keep_env: list[str] = []
    mcp_servers: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,30}$")], McpServer] = {}
    # It cannot be held to the shared budgets during a run, and the user accepts that.
    unmetered: bool = False
    # Model requests in one turn.
    max_steps: Count = 100

    @model_validator(mode="after")
    def _fits_the_built_in_agent(self) -> Self:
        if self.kind == BUILT_IN:
            if self.command:
                raise ValueError('has a command, which the built-in agent does not run: give it a kind, such as "acp"')
            for model in filter(None, [self.model, *self.fallbacks]):
                with_provider(model)
        return self


_NO_PROFILE = AgentProfile.model_construct()


class ChannelSettings(Section):
    url: Address
    # Signs what is sent to a webhook.
    secret: Reference | None = None


class DeliverySettings(Section):
    default: ConfigTargets = ()
    alert: ConfigTargets = ()
    # For webhooks that have no secret of their own.
    webhook_secret: Reference | None = None
    # For one part of one message.
    timeout: PositiveDuration = timedelta(seconds=30)


class MonitorSettings(Section):
    ping: Address | None = None
    every: PositiveDuration = timedelta(minutes=1)


def _a_second_or_more(length: timedelta) -> timedelta:
    if length < timedelta(seconds=1):
        raise ValueError("must be at least 1s")
    return length


class EngineSettings(Section):
    concurrency: Slots = 32
    agent_concurrency: Slots = 4
    lease: Annotated[Duration, AfterValidator(_a_second_or_more)] = timedelta(seconds=30)
    # Between the order to stop and the use of force.
    settle: Duration = timedelta(seconds=5)
    # How long runs may go on once the engine is told to stop.
    shutdown: Duration = timedelta(seconds=30)


class ConcurrencySettings(Section):
    """Runs at once, over all engines."""

    each_owner: Count | None = None
    owners: dict[str, Count] = {}
    agents: dict[str, Count] = {}


class CatchUpSettings(Section):
    at_once: Count = 5
    spacing: Duration = timedelta(seconds=5)
    within: Duration = timedelta(minutes=10)
    agent_delay: Duration = timedelta(minutes=2)


class HistorySettings(Section):
    max_age: PositiveDuration = timedelta(days=90)
    max_runs: Count = 10_000


class Price(Section):
    """In US dollars for a million tokens."""

    input: Dollars
    output: Dollars
    cached_input: Dollars | None = None


class Budget(Section):
    max_runs: RunLimits = ()
    max_tokens: TokenLimits = ()
    max_cost: CostLimits = ()


class BudgetSettings(Budget):
    """Its own limits are the whole store's."""

    # Where the day and the month turn, in place of the machine's zone.
    tz: Annotated[str, AfterValidator(zone_name)] | None = None
    owners: dict[str, Budget] = {}
    # For each owner that is not among those.
    each_owner: Budget = Field(default_factory=Budget.model_construct)


class SessionSettings(Section):
    # Another name for `main`.
    main_key: Name = "main"
    max_tokens: Annotated[int, Field(ge=100, le=10**7)] = 40_000


class ToolSettings(Section):
    """The limits on the jobs that models make."""

    max_jobs: Count = 50
    min_interval: PositiveDuration = timedelta(minutes=1)
    expire_after: PositiveDuration = timedelta(days=7)


class Settings(Section):
    default_agent: str | None = None
    agents: dict[str, AgentProfile] = {}
    auth: dict[str, AuthProfile] = {}
    channels: dict[str, ChannelSettings] = {}
    delivery: DeliverySettings = Field(default_factory=DeliverySettings.model_construct)
    sessions: SessionSettings = Field(default_factory=SessionSettings.model_construct)
    budget: BudgetSettings = Field(default_factory=BudgetSettings.model_construct)
    prices: dict[str, Price] = {}
    tools: ToolSettings = Field(default_factory=ToolSettings.model_construct)
    monitor: MonitorSettings = Field(default_factory=MonitorSettings.model_construct)
    engine: EngineSettings = Field(default_factory=EngineSettings.model_construct)
    concurrency: ConcurrencySettings = Field(default_factory=ConcurrencySettings.model_construct)
    catch_up: CatchUpSettings = Field(default_factory=CatchUpSettings.model_construct)
    history: HistorySettings = Field(default_factory=HistorySettings.model_construct)

    @model_validator(mode="after")
    def _names_refer_to_something(self) -> Self:
        for name in (self.default_agent, *self.concurrency.agents):
            self.agent(name)
        for agent, profile in self.agents.items():
            if ":" in agent:
                raise ValueError(f"the agent {quoted(agent)} has a colon, which session keys use: rename it")
            for name in profile.auth:
                if name not in self.auth:
                    hint = did_you_mean(name, self.auth)
                    raise ValueError(f"agents.{agent}.auth names {quoted(name)}, but there is no [auth.{name}].{hint}")
                if profile.kind == BUILT_IN and not profile.model and not self.auth[name].provider:
                    raise ValueError(f"give auth.{name} a provider or agents.{agent} a model, to say whose key it is")
        return self

    def digest(self) -> str:
        """Of the parts that jobs refer to, so that a process can tell whether an engine has the same."""
        parts = (self.default_agent, self.agents, self.auth, self.channels, self.delivery, self.budget, self.prices)
        return sha256(repr(parts).encode(errors="replace")).hexdigest()[:16]

    def agent(self, name: str | None) -> AgentProfile:
        """The profile of that name, else the default agent's, else an empty one."""
        if name is None or (name == DEFAULT_AGENT and name not in self.agents):
            name = self.default_agent or (DEFAULT_AGENT if DEFAULT_AGENT in self.agents else None)
        if name is None:
            return _NO_PROFILE
        if name not in self.agents:
            raise InvalidInput(
                f"there is no agent {quoted(name)}: add it under [agents] in the config."
                + did_you_mean(name, self.agents)
            )
        return self.agents[name]


def with_concurrency(settings: Settings, limits: Mapping[str, int | None]) -> Settings:
    """The limits that one engine was started with outrank the config's."""
    given = {name: limit for name, limit in limits.items() if limit is not None}
    for name, limit in given.items():
        if not isinstance(limit, int) or not 1 <= limit <= MOST_SLOTS:
            raise InvalidInput(f"{name} must be from 1 to {MOST_SLOTS}, but it is {quoted(limit)}")
    return settings.model_copy(update={"engine": settings.engine.model_copy(update=given)})
