"""`Runtime`: the object that an operator's module hands to `turnwheel worker` and to Celery."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from turnwheel.errors import ConfigurationError
from turnwheel_worker.outbound.providers.provider import Provider
from turnwheel_worker.outbound.providers.setup import ProviderSetup
from turnwheel_worker.outbound.providers.tenant_keys import Credentials
from turnwheel_worker.tools import Agent, Tools
from turnwheel_worker.tools.agents import with_agents

if TYPE_CHECKING:
    from turnwheel_worker.core.celery_app.app import App
    from turnwheel_worker.core.engine.hooks import AroundCall, Lifespan


class Runtime:
    """Agents, tools, and the hooks around them. Making one connects to nothing.

    Requests can name the `agents`. `tools` are for those that name none.

    `lifespan` is a context manager, or a function that gives one. It is entered once in each worker process,
    and its value is `ctx.deps`. `around_call(name, input, ctx)` gives a context manager that wraps one call:
    it refuses the call by raising on entry, and rewords its error by raising another. Both may be async.

    `providers` add to the built-in ones. `credentials(provider, tenant)` gives a tenant's own key, or `None`
    for the operator's, and may be async too.
    """

    def __init__(
        self,
        tools: Tools | None = None,
        lifespan: Lifespan | None = None,
        around_call: AroundCall | None = None,
        *,
        agents: Iterable[Agent] = (),
        providers: Iterable[Provider] = (),
        credentials: Credentials | None = None,
    ) -> None:
        if tools is not None and not isinstance(tools, Tools):
            raise ConfigurationError(
                "Runtime takes a Tools collection, as in Runtime(tools=Tools([my_tool]))."
            )
        if around_call is not None and not callable(around_call):
            raise ConfigurationError("around_call must be a function of (name, input, ctx).")
        self.tools = with_agents(Tools() if tools is None else tools, agents)
        self.lifespan = lifespan
        self.around_call = around_call
        self.providers = ProviderSetup.of(providers, credentials)

    def __copy__(self) -> Runtime:
        """Without the Celery app, which runs the original."""
        copied = object.__new__(type(self))
        vars(copied).update({name: value for name, value in vars(self).items() if name != "celery"})
        return copied

    @cached_property
    def celery(self) -> App:
        """The Celery app, for `celery -A module worker`, `inspect` and `flower`. It reads the settings."""
        from turnwheel_worker.core.celery_app.app import App
        from turnwheel_worker.core.settings import WorkerSettings

        return App(WorkerSettings.from_environ(), self)
