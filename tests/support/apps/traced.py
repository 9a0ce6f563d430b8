"""Tools with spans of their own. It sets no tracer provider."""

from opentelemetry import trace

from turnwheel_worker import Agent, Runtime, Tools, tool

tracer = trace.get_tracer("shop")


@tool(parallel=True)
def look_up(key: str) -> str:
    with tracer.start_as_current_span("sync query"):
        return f"found {key}"


@tool(parallel=True)
async def look_up_async(key: str) -> str:
    with tracer.start_as_current_span("async query"):
        return f"found {key}"


@tool
def fail(key: str) -> str:
    raise ValueError(key)


helper = Agent("helper", model="anthropic/claude-haiku-4-5", tools=[look_up])
runtime = Runtime(Tools([look_up, look_up_async, fail, helper]))
