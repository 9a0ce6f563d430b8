"""The blocks that a turn's input is made of."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import ConfigDict, Discriminator, Field, StrictStr, Tag, model_validator

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.schemas.fields import Frozen, Ordered, Text, refusal

MAX_BLOCKS = 64

ImageType: TypeAlias = Literal["image/gif", "image/jpeg", "image/png", "image/webp"]
DocumentType: TypeAlias = Literal["application/pdf"]
MediaType: TypeAlias = Literal[ImageType, DocumentType]


class _Source(Frozen):
    data: StrictStr = Field(
        repr=False,
        description="The file in standard, padded base64.",
        json_schema_extra={"contentEncoding": "base64"},
    )

    @model_validator(mode="before")
    @classmethod
    def _inline_only(cls, source: Any) -> Any:
        references = ("url", "uri", "file_id", "file_uri")
        if isinstance(source, str) or (isinstance(source, Mapping) and any(k in source for k in references)):
            raise refusal(
                "unsupported_media_source",
                "URLs and file ids are not accepted; give `media_type` and the file as base64 `data`",
            )
        return source


class ImageSource(_Source):
    media_type: ImageType


class DocumentSource(_Source):
    media_type: DocumentType


def _require_type(schema: JsonObject) -> None:
    # Only constructors may leave `type` out: in JSON it is what tells the blocks apart.
    schema["required"].append("type")


class _Block(Frozen):
    model_config = ConfigDict(json_schema_extra=_require_type)


class TextBlock(_Block):
    type: Literal["text"] = "text"
    text: Text


class ImageBlock(_Block):
    """An inline GIF, JPEG, PNG or WebP image."""

    type: Literal["image"] = "image"
    source: ImageSource


class DocumentBlock(_Block):
    """An inline PDF."""

    type: Literal["document"] = "document"
    source: DocumentSource


def _input_form(value: Any) -> str | None:
    return "string" if isinstance(value, str) else "blocks" if isinstance(value, list | tuple) else None


Block: TypeAlias = Annotated[TextBlock | ImageBlock | DocumentBlock, Field(discriminator="type")]
Blocks: TypeAlias = Annotated[tuple[Block, ...], Field(max_length=MAX_BLOCKS), Ordered]
Input: TypeAlias = Annotated[
    Annotated[Text, Tag("string")] | Annotated[Blocks, Tag("blocks")],
    Discriminator(
        _input_form,
        custom_error_type="input_form",
        custom_error_message="must be a string or a list of blocks",
    ),
]
