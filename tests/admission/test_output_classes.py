import calendar
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import Enum, IntEnum
from typing import Annotated, Any, Literal
from uuid import UUID

import pytest
from pydantic import (
    AliasPath,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    FutureDate,
    HttpUrl,
    RootModel,
    create_model,
    field_validator,
)

from tests.admission.helpers import admitted, refusal
from turnwheel.errors import AdmissionError, TurnwheelError
from turnwheel.schemas.output import output_checker, parse_output, schema_for

FIELD = "structured_output.schema.properties.field"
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


def having(annotation):
    return create_model("Report", __config__=ConfigDict(strict=True), field=(annotation, ...))


def test_a_class_becomes_a_self_contained_schema():
    result = admitted(structured_output=Ticket)
    assert result.output_type is Ticket
    assert result.options.structured_output.json_schema == {
        "type": "object",
        "title": "Ticket",
        "description": "A triaged ticket.",
        "additionalProperties": False,
        "required": ["category", "needsHuman"],
        "properties": {
            "category": {
                "type": "string",
                "title": "Category",
                "description": "Who handles it.",
                "enum": ["billing", "other"],
            },
            "needsHuman": {"type": "boolean"},
            "priority": {"type": "integer", "description": "Default: 3."},
            "address": {
                "type": "object",
                "title": "Address",
                "additionalProperties": False,
                "required": ["city"],
                "properties": {"city": {"type": "string"}, "zip": {"type": "string"}},
            },
        },
    }
    assert list(schema_for(Ticket)["properties"]) == ["category", "needsHuman", "priority", "address"]


def test_output_comes_back_as_an_instance():
    assert parse_output(
        Ticket, {"category": "billing", "needsHuman": True, "address": {"city": "Oslo"}}
    ) == Ticket(category=Category.BILLING, needsHuman=True, address=Address(city="Oslo", zip=None))


@pytest.mark.parametrize(
    ("annotation", "good", "parsed", "bad"),
    [
        (int, 10.0, 10, 1.5),
        (Level, 1.0, Level.LOW, 2),
        (Literal["a"], "a", "a", "b"),
        (Literal["a", "b", None], "b", "b", None),
        (Literal["a"] | Literal["b"], "b", "b", "c"),
        (int | float, 1.5, 1.5, "1"),
        (Annotated[int, Field(gt=0, lt=2)], 1, 1, 0),
        (Annotated[float, Field(gt=0, lt=1)], 0.999, 0.999, 1),
        (Annotated[str | None, Field(max_length=1)], "a", "a", "ab"),
        (Annotated[Decimal, Field(ge=0)], 19.99, Decimal("19.99"), -1),
        (set[int], [1, 2], {1, 2}, [1, 1]),
        (tuple[int, int], [1, 2], (1, 2), [1]),
        (tuple[str, ...], ["a"], ("a",), [1]),
        (list[Address], [{"city": "Oslo"}], [Address(city="Oslo", zip=None)], [{}]),
        (dict[str, Address], {"a": {"city": "Oslo"}}, {"a": Address(city="Oslo", zip=None)}, {"a": {}}),
        (dict[str, Any], {"a": [None]}, {"a": [None]}, []),
        (Point, {"x": 1}, Point(1, None), {"label": "a"}),
        (date, "2028-02-29", date(2028, 2, 29), "tomorrow"),
        (time, "09:30:00", time(9, 30), "24:00:00"),
        (datetime, "2027-01-02T03:04:05", datetime(2027, 1, 2, 3, 4, 5), "2027-01-02"),
        (AwareDatetime, "2027-01-02T03:00:00Z", datetime(2027, 1, 2, 3, tzinfo=UTC), "2027-01-02T03:00:00"),
        (UUID, AN_ID, UUID(AN_ID), "123"),
    ],
)
def test_what_the_schema_accepts_the_class_parses(annotation, good, parsed, bad):
    report = having(annotation)
    check = output_checker(schema_for(report))
    assert check({"field": good}) is None
    assert parse_output(report, {"field": good}).field == parsed
    assert check({"field": bad}) is not None


@pytest.mark.parametrize("annotation", [str | None, Literal["a", None], Address | None, Category | None])
def test_a_required_field_that_may_be_none_may_be_left_out(annotation):
    report = having(annotation)
    assert output_checker(schema_for(report))({}) is None
    assert parse_output(report, {}).field is None


@pytest.mark.parametrize("year", [1900, 2000, 2027, 2028])
def test_the_date_pattern_accepts_exactly_the_calendar(year):
    check = output_checker(schema_for(having(date)))
    for month in range(14):
        days = calendar.monthrange(year, month)[1] if 1 <= month <= 12 else 0
        accepted = [day for day in range(33) if check({"field": f"{year}-{month:02}-{day:02}"}) is None]
        assert accepted == list(range(1, days + 1))


@pytest.mark.parametrize(
    ("annotation", "place", "words"),
    [
        (int | str, "", "Report.field is a union"),
        (Address | Ticket, "", "Report.field is a union"),
        (Any, "", "Report.field needs one type"),
        (list, ".items", "Report.field[] needs one type"),
        (list[str | None], ".items", "Report.field[] may be None"),
        (tuple[int, str], "", "Report.field is a tuple of different types"),
        (Literal["a", 1], "", "Report.field has choices"),
        (dict[int, str], "", "Report.field is a mapping"),
        (bytes, "", 'Report.field needs `format: "binary"`'),
        (HttpUrl, "", 'Report.field needs `format: "uri"`'),
        (Annotated[int, Field(multiple_of=5)], "", "Report.field needs `multipleOf: 5`"),
        (Annotated[Decimal, Field(decimal_places=2)], "", "Report.field limits the digits"),
        (Annotated[int, Field(validation_alias=AliasPath("a", 0))], "", "Report.field is read through"),
        (FutureDate, "", "Report.field bounds a date"),
        (Callable[[], int], "", "Report.field has a type that JSON cannot hold"),
        (Tree, ".properties.children.items", "Report.field.children[] is recursive"),
    ],
)
def test_what_cannot_be_expressed_is_refused_by_name(annotation, place, words):
    assert words in refusal("invalid_schema", FIELD + place, structured_output=having(annotation))


@pytest.mark.parametrize("output", [RootModel[list[int]], BaseModel, Tree])
def test_a_class_that_is_no_plain_object_is_refused(output):
    with pytest.raises(AdmissionError) as caught:
        schema_for(output)
    assert caught.value.code == "invalid_schema"


def test_classes_that_multiply_when_written_out_are_refused():
    level = int
    for depth in range(14):
        level = create_model(f"Level{depth}", **dict.fromkeys("abcdef", (level, ...)))
    refusal("limit_exceeded", "structured_output.schema", structured_output=level)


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
