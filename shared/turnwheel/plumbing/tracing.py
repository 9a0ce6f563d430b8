"""OpenTelemetry spans, named by the GenAI conventions. Without a tracer provider, nothing runs."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Literal, TypeAlias

Attributes: TypeAlias = Mapping[str, str | int | None]

_PROVIDER_NAMES = {"xai": "x_ai", "google": "gcp.gemini"}


class Span:
    """Does nothing, which is all that is needed while tracing is off."""

    def describe(self, attributes: Attributes) -> None:
        pass

    def fail(self, error_type: str) -> None:
        pass

    def carrier(self) -> dict[str, str] | None:
        """What makes spans in other processes children of this one."""
        return None


class _RecordingSpan(Span):
    def __init__(self, span: Any) -> None:
        self._span = span

    def describe(self, attributes: Attributes) -> None:
        self._span.set_attributes({name: value for name, value in attributes.items() if value is not None})

    def fail(self, error_type: str) -> None:
        from opentelemetry.trace import StatusCode

        self._span.set_attribute("error.type", error_type)
        self._span.set_status(StatusCode.ERROR)

    def carrier(self) -> dict[str, str]:
        from opentelemetry.propagate import inject

        headers: dict[str, str] = {}
        inject(headers)
        return headers


_OFF = nullcontext(Span())


def span(
    operation: Literal["invoke_agent", "chat", "execute_tool"],
    subject: str,
    parent: dict[str, str] | None = None,
) -> AbstractContextManager[Span]:
    # A host that traces has imported this already; one that does not should not pay for the import.
    trace = sys.modules.get("opentelemetry.trace")
    # Another thread may be halfway through that import.
    if not (trace and hasattr(trace, "get_tracer_provider")):
        return _OFF
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        return _OFF
    return _recording(operation, subject, parent)


@contextmanager
def continued(carrier: dict[str, str] | None) -> Iterator[None]:
    """Make the spans inside children of one in another process."""
    if not carrier:
        yield
        return
    from opentelemetry import context, propagate

    token = context.attach(propagate.extract(carrier))
    try:
        yield
    finally:
        context.detach(token)


def model_attributes(model: str, session: str | None) -> Attributes:
    provider, _, model_id = model.partition("/")
    return {
        "gen_ai.provider.name": _PROVIDER_NAMES.get(provider, provider),
        "gen_ai.request.model": model_id,
        "gen_ai.conversation.id": session,
    }


@contextmanager
def _recording(operation: str, subject: str, parent: dict[str, str] | None) -> Iterator[Span]:
    from opentelemetry import propagate, trace

    kinds = {"invoke_agent": trace.SpanKind.CLIENT, "chat": trace.SpanKind.CLIENT}
    with trace.get_tracer("turnwheel").start_as_current_span(
        f"{operation} {subject}".strip(),
        context=propagate.extract(parent) if parent else None,
        kind=kinds.get(operation, trace.SpanKind.INTERNAL),
        attributes={"gen_ai.operation.name": operation},
        # An exception's text may quote a prompt.
        record_exception=False,
        set_status_on_exception=False,
    ) as current:
        recording = _RecordingSpan(current)
        try:
            yield recording
        except Exception as error:
            recording.fail(getattr(error, "code", None) or type(error).__name__)
            raise
