"""What is known of one model. Every default is "not supported", so that admission fails closed."""

import datetime
from typing import Literal, Self

from pydantic import StrictBool, model_validator

from turnwheel.blocks import MediaType
from turnwheel.catalog.pricing import Pricing
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.request import Effort, ToolChoiceMode
from turnwheel.schemas.fields import Count, Frozen, Identifier, Number, refusal

#: The built-in ones. A runtime may declare others.
PROVIDERS = ("anthropic", "openai", "xai", "google")


class TemperatureControl(Frozen):
    minimum: Number
    maximum: Number
    #: Whether a temperature may be set while the model reasons.
    with_reasoning: StrictBool = False


class TokenRange(Frozen):
    minimum: Count
    maximum: Count


class ReasoningControl(Frozen):
    efforts: tuple[Effort, ...] = ()
    budget_tokens: TokenRange | None = None
    #: Whether the model reasons when a request says nothing about it.
    default_on: StrictBool = False


class ToolChoiceControl(Frozen):
    modes: tuple[ToolChoiceMode, ...] = ()
    #: Whether `required` and `named` may be combined with a `reasoning` setting that turns reasoning on.
    #: They never combine with an Anthropic model's `budget_tokens`.
    forced_with_reasoning: StrictBool = False


class WebSearchControl(Frozen):
    #: Whether the provider can enforce `max_uses`.
    max_uses: StrictBool = False


class Controls(Frozen):
    temperature: TemperatureControl | None = None
    reasoning: ReasoningControl = ReasoningControl.model_construct()
    tool_choice: ToolChoiceControl = ToolChoiceControl.model_construct()
    web_search: WebSearchControl | None = None


class ModelDescriptor(Frozen):
    provider: Identifier
    #: The id that was asked for, which is the one sent to the provider.
    id: Identifier
    #: The other ids of the same model.
    aliases: tuple[Identifier, ...] = ()
    cataloged: StrictBool = True
    context_tokens: Count | None = None
    #: For one request, where the provider takes less input than the context holds.
    max_input_tokens: Count | None = None
    #: For one response, reasoning included. `None` if it is unknown, or only the context bounds it.
    max_output_tokens: Count | None = None
    input_media: tuple[MediaType, ...] = ()
    #: For all the PDFs of one request, where the provider has such a limit.
    max_pdf_pages: Count | None = None
    tools: StrictBool = True
    controls: Controls = Controls.model_construct()
    #: How an Anthropic model is told to think when a request sets an effort.
    thinking: Literal["adaptive", "budget"] | None = None
    #: Whether an Anthropic model refuses its earlier thinking once anything before it has changed.
    binds_thinking: StrictBool = False
    #: When its maker stops serving it. It is still admitted then, since a cloud or a proxy may go on.
    retires_on: datetime.date | None = None
    pricing: Pricing = Pricing.model_construct(status="unpriced")

    @property
    def name(self) -> str:
        """`provider/id`, as `submit` takes it."""
        return f"{self.provider}/{self.id}"

    @property
    def retirement(self) -> str | None:
        """Its retirement in words, as of today."""
        if self.retires_on is None:
            return None
        return f"{'retired' if self.retires_on <= datetime.date.today() else 'retires'} on {self.retires_on}"

    def with_controls(self, **changes: object) -> Self:
        return self.model_copy(update={"controls": self.controls.model_copy(update=changes)})

    def as_entry(self) -> JsonObject:
        """JSON that validates as this descriptor."""
        return self.model_dump(mode="json", exclude_defaults=True)

    @model_validator(mode="after")
    def _ranges_hold_a_value(self) -> Self:
        for span in (self.controls.temperature, self.controls.reasoning.budget_tokens):
            if span and span.minimum > span.maximum:
                raise refusal("invalid_value", "a minimum is above its maximum", ("controls",))
        return self
