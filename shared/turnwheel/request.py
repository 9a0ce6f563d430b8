"""What a caller asks for. These models check shape; admission checks the rest."""

from collections.abc import Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeAlias, TypedDict, Unpack

from pydantic import ConfigDict, Field, GetJsonSchemaHandler, StrictBool, model_validator
from pydantic_core import CoreSchema

from turnwheel.blocks import Block, DocumentBlock, DocumentSource, ImageBlock, ImageSource, Input, TextBlock
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.schemas.fields import (
    MAX_COUNT,
    Count,
    Dollars,
    Frozen,
    Identifier,
    Json,
    Labels,
    Moment,
    NoneIsDefault,
    Number,
    Ordered,
    Seconds,
    Text,
    refusal,
)

__all__ = [
    "Block",
    "ClientTool",
    "DocumentBlock",
    "DocumentSource",
    "Effort",
    "ForkRequest",
    "IfBusy",
    "ImageBlock",
    "ImageSource",
    "Limits",
    "LimitsDict",
    "Outcome",
    "Reasoning",
    "ResumeRequest",
    "StructuredOutput",
    "TextBlock",
    "ToolChoice",
    "ToolChoiceMode",
    "TurnOptions",
    "TurnRequest",
    "WebSearch",
]

Effort: TypeAlias = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
IfBusy: TypeAlias = Literal["queue", "reject", "supersede", "steer"]
Priority: TypeAlias = Literal["interactive", "batch"]
Compaction: TypeAlias = Literal["trim", "summarize"]
ToolChoiceMode: TypeAlias = Literal["auto", "none", "required", "named"]

MAX_CLIENT_TOOLS = 256
MAX_FALLBACK_MODELS = 8

_UNNAMED_MODES = ("auto", "none", "required")


def _given(field: str, json_type: str) -> JsonObject:
    return {"required": [field], "properties": {field: {"type": json_type}}}


class Reasoning(Frozen):
    """How hard the model thinks: an effort level or a token budget."""

    model_config = ConfigDict(
        json_schema_extra={"oneOf": [_given("effort", "string"), _given("budget_tokens", "integer")]}
    )

    effort: Effort | None = None
    budget_tokens: Count | None = None

    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        if (self.effort is None) == (self.budget_tokens is None):
            raise refusal("invalid_value", "give exactly one of `effort` and `budget_tokens`")
        return self


class ToolChoice(Frozen):
    """Whether the model may or must call a tool. A forced choice binds the first step only."""

    mode: ToolChoiceMode
    name: Identifier | None = None

    @property
    def forced(self) -> bool:
        return self.mode in ("required", "named")

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, choice: Any) -> Any:
        if isinstance(choice, str):
            if choice not in _UNNAMED_MODES:
                raise refusal("invalid_value", 'must be "auto", "none", "required" or {"name": "a_tool"}')
            return {"mode": choice}
        if isinstance(choice, Mapping) and choice.get("mode") is None and "name" in choice:
            return {**choice, "mode": "named"}
        return choice

    @model_validator(mode="after")
    def _name_suits_mode(self) -> Self:
        if (self.mode == "named") != (self.name is not None):
            raise refusal("invalid_value", 'the mode "named" needs a name, and no other takes one', ("name",))
        return self

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonObject:
        mode = {"type": "string", "enum": list(_UNNAMED_MODES)}
        name = {"type": "string", "minLength": 1, "maxLength": 256}
        closed = {"type": "object", "additionalProperties": False}
        return {
            "title": cls.__name__,
            "description": cls.__doc__,
            "oneOf": [
                mode,
                {**closed, "required": ["mode"], "properties": {"mode": mode, "name": {"type": "null"}}},
                {
                    **closed,
                    "required": ["name"],
                    "properties": {"mode": {"enum": ["named", None]}, "name": name},
                },
            ],
        }


class WebSearch(Frozen):
    """Lets the provider search the web. `max_uses` bounds the whole turn."""

    max_uses: Count | None = None


class StructuredOutput(Frozen):
    """Asks the model for one value that matches a schema."""

    model_config = ConfigDict(
        json_schema_extra={"oneOf": [_given("schema", "object"), _given("json_schema", "object")]}
    )

    subset: Json | None = Field(default=None, alias="schema", description="Within a bounded subset.")
    full: Json | None = Field(default=None, alias="json_schema", description="Any JSON Schema.")

    @property
    def json_schema(self) -> JsonObject:
        """Whichever was given."""
        return self.subset or self.full or {}

    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        if self.subset is None and self.full is None:
            raise refusal("missing_field", "is required, unless `json_schema` is given", ("schema",))
        if self.subset is not None and self.full is not None:
            raise refusal("invalid_value", "give only one of `schema` and `json_schema`")
        return self


class Outcome(Frozen):
    """Has the model review its work against a rubric, once, when it would otherwise finish."""

    description: Annotated[Text, Field(min_length=1)]
    rubric: Annotated[Text, Field(min_length=1)]


class LimitsDict(TypedDict, total=False):
    max_iterations: int | None
    max_tool_calls: int | None
    max_output_tokens: int | None
    max_estimated_cost_usd: Decimal | float | str | None
    timeout_seconds: float | None
    waiting_timeout_seconds: float | None


class Limits(Frozen):
    """What stops a turn early."""

    max_iterations: Annotated[Count, NoneIsDefault] = Field(default=50, description="Model responses.")
    max_tool_calls: Annotated[int, Field(strict=True, ge=0, le=MAX_COUNT), NoneIsDefault] = Field(
        default=2_000, description="Tool calls, nested ones included."
    )
    max_output_tokens: Count | None = Field(default=None, description="The total for the turn.")
    max_estimated_cost_usd: Dollars | None = Field(default=None, description="At list prices.")
    timeout_seconds: Annotated[Seconds, NoneIsDefault] = Field(
        default=1_800.0, description="Time spent queued before the first step, or waiting, does not count."
    )
    waiting_timeout_seconds: Annotated[Seconds, NoneIsDefault] = Field(
        default=86_400.0, description="For each call that waits for an approval or an answer."
    )

    if TYPE_CHECKING:  # It takes more than its fields hold, such as a cost as a string.

        def __init__(self, **limits: Unpack[LimitsDict]) -> None: ...


class ClientTool(Frozen):
    """A tool that the caller runs. The turn waits until each call is answered."""

    name: Identifier
    description: Annotated[Text, NoneIsDefault] = ""
    parameters: Annotated[Json, NoneIsDefault] = Field(
        default_factory=lambda: {"type": "object", "properties": {}},
        description="A JSON Schema with an object root.",
    )


class TurnOptions(Frozen):
    """Everything in a request except its input. `None` means omitted, and what is omitted is not sent."""

    model: Identifier = Field(description="`provider/id`.", examples=["anthropic/claude-sonnet-5"])
    agent: Identifier | None = Field(default=None, description="One of the workers' agents.")
    request_id: Identifier | None = Field(default=None, description="Makes submitting idempotent.")
    session: Identifier | None = Field(default=None, description="The conversation that the turn continues.")
    if_busy: Annotated[IfBusy, NoneIsDefault] = "queue"
    instructions: Text | None = None
    tools: Annotated[tuple[Identifier, ...], Ordered] | None = Field(
        default=None, description="Names of the workers' tools that the model may use. All, if omitted."
    )
    metadata: Annotated[Json, NoneIsDefault] = Field(
        default_factory=dict, description="Passed to tools, and never to the model."
    )
    labels: Annotated[Labels, NoneIsDefault] = Field(default_factory=dict, description="To find the turn by.")
    temperature: Number | None = None
    reasoning: Reasoning | None = None
    tool_choice: ToolChoice | None = None
    web_search: WebSearch | None = None
    structured_output: StructuredOutput | None = None
    end_on_output: Annotated[StrictBool, NoneIsDefault] = Field(
        default=False, description="Ends the turn when its output is accepted, with no closing response."
    )
    outcome: Outcome | None = None
    # One shared instance, built without validation so that importing this module compiles no schema.
    limits: Annotated[Limits, NoneIsDefault] = Limits.model_construct()
    client_tools: Annotated[
        tuple[ClientTool, ...], Field(max_length=MAX_CLIENT_TOOLS), Ordered, NoneIsDefault
    ] = ()
    fallback_models: Annotated[
        tuple[Identifier, ...], Field(max_length=MAX_FALLBACK_MODELS), Ordered, NoneIsDefault
    ] = Field(default=(), description="Tried in order while the model before is failing.")
    compaction: Annotated[Compaction, NoneIsDefault] = Field(
        default="trim", description="How the history is shortened when a request would not fit."
    )
    priority: Annotated[Priority, NoneIsDefault] = Field(
        default="interactive", description="Batch work gives way wherever slots or a model's rate are scarce."
    )
    not_before: Moment | None = Field(default=None, description="The turn stays queued until then.")
    message_id: Identifier | None = Field(default=None, description="The transcript keeps it with the input.")
    rewind_to: Annotated[int, Field(strict=True, ge=0, le=MAX_COUNT)] | None = Field(
        default=None, description="The input takes the place of the transcript's entries from this index on."
    )

    @property
    def provider(self) -> str:
        return self.model.partition("/")[0]

    @property
    def model_id(self) -> str:
        return self.model.partition("/")[2]

    def with_model(self, model: str) -> Self:
        return self if model == self.model else self.model_copy(update={"model": model})


class TurnRequest(TurnOptions):
    """A turn to run."""

    model_config = ConfigDict(
        json_schema_extra={"anyOf": [_given("model", "string"), _given("agent", "string")]}
    )

    model: Identifier | None = Field(  # type: ignore[assignment]
        default=None,
        description="`provider/id`. Required without `agent`.",
        examples=["anthropic/claude-sonnet-5"],
    )
    input: Input = Field(description="A string, or ordered text, image and document blocks.")

    @model_validator(mode="after")
    def _has_a_model(self) -> Self:
        if self.model is None and self.agent is None:
            raise refusal("missing_field", "is required, unless `agent` is given", ("model",))
        return self


class ResumeRequest(Frozen):
    """What a resumption changes. All else is as the turn was submitted."""

    model: Identifier | None = None
    limits: Limits | None = Field(default=None, description="Only the limits that are named change.")


class ForkRequest(Frozen):
    """A new session that begins with a copy of another's history."""

    new_session: Identifier
    before: Identifier | None = Field(default=None, description="The id of the first turn to leave out.")


class SessionName(Frozen):
    session: Identifier


class EditedInput(Frozen):
    input: Json | None = Field(default=None, description="Run the call with this, in place of the model's.")
