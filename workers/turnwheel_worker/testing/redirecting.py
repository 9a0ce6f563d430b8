"""Leading a runtime's own providers to the scripted model, so that no test reaches a real one."""

import copy
import os
from dataclasses import replace

from turnwheel_worker.outbound.providers import Route
from turnwheel_worker.runtime import Runtime
from turnwheel_worker.testing.scripted.provider import url_for


def redirected(runtime: Runtime) -> Runtime:
    """The environment must lead to the scripted model already."""
    scripted = copy.copy(runtime)
    routes = {name: _scripted(route) for name, route in runtime.providers.routes.items()}
    scripted.providers = replace(runtime.providers, routes=routes)
    return scripted


def _scripted(route: Route) -> Route:
    if route.is_built_in:
        return route
    url = url_for(route.name, route.adapter.api, route.family, os.environ)
    return replace(route, default_url=url, key_variable=None, identity=None)
