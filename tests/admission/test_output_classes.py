import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import Enum, IntEnum
from typing import Annotated, Any, Literal
from uuid import UUID

import pytest
from pydantic import (
    UUID4,
    AfterValidator,
    AliasPath,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    FutureDate,
    HttpUrl,
    NaiveDatetime,
    RootModel,
    create_model,
    field_validator,
)

from tests.admission.helpers import admitted, refusal
from turnwheel.errors import TurnwheelError
from turnwheel.schemas.output import OutputForm, parse_output, schema_for

AN_ID = "123e4567-e89b-42d3-a456-426614174000"


class Category(Enum):
    BILLING = "billing"
    OTHER = "other"


class Level(IntEnum):
    LOW = 1


class Address(BaseModel):
    city: str
    zip: str | None


@dataclass
class Point:
    x: int
    label: str | None


class Ticket(BaseModel):
    """A triaged ticket."""

    category: Category = Field(description="Who handles it.")
    needs_human: bool = Field(alias="needsHuman")
    priority: int = 3
    address: Address | None = None


class Tree(BaseModel):
    children: list["Tree"]


class Refund(BaseModel):
    kind: Literal["refund"] = "refund"
    most: float = math.inf


class Answer(BaseModel):
    kind: Literal["answer"] = "answer"


Action = Annotated[Refund | Answer, Field(discriminator="kind")]


def submitted(output_type, input):
    """The instance that a model's submission gives, or else what the model is told."""
    form = OutputForm(admitted(structured_output=output_type).options.structured_output.json_schema)
    input = form.arguments.read(input)
    return form.arguments.mistake_in(input) or parse_output(output_type, form.output_in(input))


def having(annotation):
    return create_model("Report", __config__=ConfigDict(strict=True), field=(annotation, ...))


def test_output_comes_back_as_an_instance():
    input = {"category": "billing", "needsHuman": True, "priority": None, "address": {"city": "Oslo"}}
    assert submitted(Ticket, input) == Ticket(
        category=Category.BILLING, needsHuman=True, address=Address(city="Oslo", zip=None)
    )


def test_fields_keep_their_order_and_their_descriptions():
    properties = schema_for(Ticket)["properties"]
    assert list(properties) == ["category", "needsHuman", "priority", "address"]
    assert properties["category"]["description"] == "Who handles it."


@pytest.mark.parametrize(
    ("annotation", "good", "parsed", "bad"),
    [
        (int, 10.0, 10, 1.5),
        (Level, 1.0, Level.LOW, 2),
        (Literal["a"], "a", "a", "b"),
        (Literal["a", "b", None], None, None, "c"),
        (Literal["a"] | Literal["b"], "b", "b", "c"),
        (int | float, 1.5, 1.5, "a"),
        (Annotated[int, Field(gt=0, lt=2)], 1, 1, 0),
        (Annotated[float, Field(gt=0, lt=1)], 0.999, 0.999, 1),
        (Annotated[str | None, Field(max_length=1)], "a", "a", "ab"),
        (Annotated[Decimal, Field(ge=0)], 19.99, Decimal("19.99"), -1),
        (set[int], [1, 2], {1, 2}, [1, 1]),
        (tuple[int, int], [1, 2], (1, 2), [1]),
        (tuple[str, ...], ["a"], ("a",), [[]]),
        (list[Address], [{"city": "Oslo"}], [Address(city="Oslo", zip=None)], [{}]),
        (dict[str, Address], {"a": {"city": "Oslo"}}, {"a": Address(city="Oslo", zip=None)}, {"a": {}}),
        (dict[str, Any], {"a": [None]}, {"a": [None]}, []),
        (Point, {"x": 1}, Point(1, None), {"label": "a"}),
        (date, "2028-02-29", date(2028, 2, 29), "tomorrow"),
        (time, "09:30:00", time(9, 30), "24:00:00"),
        (datetime, "2027-01-02T03:04:05", datetime(2027, 1, 2, 3, 4, 5), "2027-01-02"),
        (AwareDatetime, "2027-01-02T03:00:00Z", datetime(2027, 1, 2, 3, tzinfo=UTC), "2027-01-02T03:00:00"),
        (UUID, AN_ID, UUID(AN_ID), "123"),
        (NaiveDatetime, "2027-01-02T03:00:00", datetime(2027, 1, 2, 3), "2027-01-02T03:00:00+01:00"),
        (FutureDate, "2999-01-01", date(2999, 1, 1), "2999-02-29"),
        (UUID4, AN_ID, UUID(AN_ID), AN_ID.replace("-42", "-12")),
        (HttpUrl, "https://a.example/", HttpUrl("https://a.example/"), "ftp://a.example/"),
        (int | str, "4", "4", []),
        (list[Any], [1, None], [1, None], {}),
        (list[float | None], [1.5, None], [1.5, None], ["a"]),
        (tuple[int, str], [1, "a"], (1, "a"), ["a", 1]),
        (Literal["a", 1], 1, 1, 2),
        (dict[int, str], {"1": "a"}, {1: "a"}, {"one": "a"}),
        (dict[Category, int], {"other": 1}, {Category.OTHER: 1}, {"else": 1}),
        (dict[Annotated[str, Field(pattern="^a")], int], {"ab": 1}, {"ab": 1}, {"b": 1}),
        (Annotated[int, Field(multiple_of=5)], 10, 10, 11),
        (Annotated[int, AfterValidator(abs), Field(gt=1)], 2, 2, 1),
        (Decimal, "1.000000000000000001", Decimal("1.000000000000000001"), "a lot"),
        (Annotated[Decimal, Field(decimal_places=2)], "19.99", Decimal("19.99"), 19.999),
        (Annotated[Decimal, Field(max_digits=4, decimal_places=2)], 99.5, Decimal("99.5"), 100),
        (Annotated[Decimal, Field(max_digits=3)], 1.25, Decimal("1.25"), 12.25),
        (Tree, {"children": [{"children": []}]}, Tree(children=[Tree(children=[])]), {"children": [{}]}),
        (list[Action], [{"kind": "answer"}], [Answer()], [{}]),
        (
            Address,
            '{"city": "Oslo", "zip": null}',
            Address(city="Oslo", zip=None),
            {"city": "Oslo", "zap": ""},
        ),
    ],
)
def test_what_the_schema_accepts_the_class_parses(annotation, good, parsed, bad):
    report = having(annotation)
    assert submitted(report, {"field": good}).field == parsed
    assert submitted(report, {"field": bad}).startswith("field")


@pytest.mark.parametrize("annotation", [str | None, Literal["a", None], Address | None, Category | None])
@pytest.mark.parametrize("input", [{}, {"field": None}])
def test_a_field_that_may_be_none_may_be_null_or_left_out(annotation, input):
    assert submitted(having(annotation), input).field is None


@pytest.mark.parametrize(
    ("output_type", "input", "parsed"),
    [
        (list[Point], {"output": [{"x": 1}]}, [Point(1, None)]),
        (list[Point], {"output": []}, []),
        (RootModel[list[int]], {"output": "[1]"}, RootModel[list[int]]([1])),
        (Category, {"output": "other"}, Category.OTHER),
        (Action, {"kind": "answer"}, Answer()),
        (Point | Answer, {"x": 1}, Point(1, None)),
        (Tree, {"children": []}, Tree(children=[])),
    ],
)
def test_the_output_need_not_be_one_plain_class(output_type, input, parsed):
    assert submitted(output_type, input) == parsed


@pytest.mark.parametrize(
    ("output_type", "words"),
    [
        (having(Annotated[int, Field(validation_alias=AliasPath("a", 0))]), "is read through an AliasPath"),
        (list[having(Callable[[], int])], "Report.field has a type that JSON cannot hold"),
        (Address | None, "cannot be null"),
        (BaseModel, "BaseModel cannot be an output"),
        (create_model("Early", field=("Undefined", ...)), "not fully defined"),
    ],
)
def test_what_no_model_could_write_is_refused_by_name(output_type, words):
    assert words in refusal("invalid_schema", "structured_output", structured_output=output_type)


def test_the_model_hears_of_a_bound_that_no_keyword_can_hold():
    assert schema_for(having(FutureDate))["properties"]["field"]["description"] == "In the future."


def test_a_classes_own_validator_may_still_refuse():
    class Even(BaseModel):
        number: int

        @field_validator("number")
        @classmethod
        def even(cls, number):
            assert number % 2 == 0
            return number

    with pytest.raises(TurnwheelError, match=r"Even\.number") as caught:
        parse_output(Even, {"number": 1})
    assert caught.value.code == "invalid_output"
