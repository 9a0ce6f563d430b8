"""Functions as people write them."""

import asyncio
import functools
import importlib.util
import math
import sys
from dataclasses import dataclass
from datetime import date, datetime
from typing import Annotated, Generic, NotRequired, Optional, Required, TypedDict, TypeVar, Unpack

import pytest
from pydantic import BaseModel, Field
from typing_extensions import Doc

from turnwheel.errors import ConfigurationError
from turnwheel.schemas.arguments import Arguments
from turnwheel_worker.tools import ToolContext, ToolError, tool

CTX = ToolContext("receipt-1", "turn-1", deps="pool")
T = TypeVar("T")


def descriptions(schema):
    return {name: field.get("description") for name, field in schema["properties"].items()}


def test_text_in_a_hint_describes_its_parameter():
    @tool
    def refund(
        amount: Annotated[int, "In cents", Field(gt=0)],
        both: Annotated[int, Field(description="The field's"), "The note's"],
        tags: list[Annotated[str, Doc("In lower case")]],
        from_: Annotated[str, "The payer", Field(alias="from")],
        note: Annotated[str, "For the customer"] | None = None,
        size: Annotated[int, "Loses"] = Field(1, description="Wins"),
    ):
        """Refund.

        Args:
            amount: The hint's text comes first.
        """

    assert descriptions(refund.spec.parameters) == {
        "amount": "In cents",
        "both": "The field's",
        "tags": "In lower case",
        "from": "The payer",
        "note": "For the customer",
        "size": "Wins",
    }
    assert refund.spec.parameters["properties"]["amount"]["exclusiveMinimum"] == 0


@pytest.mark.parametrize("base", [BaseModel, TypedDict, object])
def test_text_in_a_hint_describes_a_field_of_a_class(base):
    class Line(base):
        price: Annotated[int, "In cents"]

    @tool
    def bill(line: dataclass(Line) if base is object else Line): ...

    assert descriptions(bill.spec.parameters["$defs"]["Line"]) == {"price": "In cents"}


WHERE = "Where, as in: Oslo."
DOCSTRINGS = {
    "Google": "Go.\n\nArgs:\n  city (str): Where, as in:\n    Oslo.\n  days: Long.\n\nReturns:\n  plain: No.",
    "Google, no summary": f"Args:\n        city: {WHERE}\n        days: Long.\n    ",
    "Google, no gap": f"Go.\nArgs:\n  city: {WHERE}\nKeyword Args:\n  days (int, optional): Long.",
    "Google, a loose line": f"Go.\n\nArgs:\n    city: {WHERE}\n    days: Long.\n    Use it sparingly.",
    "Google, flush": f"Go.\n\nArgs:\ncity: {WHERE}\ndays: Long.\nReturns:\nplain: No.",
    "Google, bullets": f"Go.\n\nParameters:\n- city (str): {WHERE}\n- `days`: Long.",
    "NumPy": f"Go.\n\nParameters\n----------\ncity : str\n    {WHERE}\ndays, other : int\n    Long.",
    "Sphinx": "Go.\n\n:param str city: Where, as in:\n    Oslo.\n:param days: Long.\n:type days: int",
}


@pytest.mark.parametrize("style", DOCSTRINGS)
def test_a_docstring_describes_the_parameters(style):
    def find(city: str, days: int = 1, plain: bool = False): ...

    find.__doc__ = DOCSTRINGS[style]
    expected = {"city": WHERE, "days": "Long.", "plain": None}
    assert descriptions(tool(find).spec.parameters) == expected


class Stop(TypedDict):
    """A place on the way."""

    city: str
    then: NotRequired["list[Stop]"]


class Leg(Stop, total=False):
    by: Required[str]
    nights: int


class Page(TypedDict, Generic[T]):
    items: list[T]


@dataclass
class Trip:
    legs: Page[Leg]


def test_typed_dicts_at_any_depth():
    @tool
    def plan(trip: Trip) -> Leg:
        return trip.legs["items"][0]

    leg = {"city": "Oslo", "by": "rail", "then": [{"city": "Bergen"}]}
    assert plan.invoke({"trip": {"legs": {"items": [leg | {"nights": "2"}]}}}, CTX) == leg | {"nights": 2}
    definitions = plan.spec.parameters["$defs"]
    assert (definitions["Leg"]["required"], plan.spec.returns["required"]) == (["city", "by"],) * 2
    assert definitions["Stop"]["description"] == "A place on the way."
    with pytest.raises(ToolError, match=r"items\[0\].then\[0\].city: Field required"):
        plan.invoke({"trip": {"legs": {"items": [leg | {"then": [{}]}]}}}, CTX)


def test_kwargs_take_further_arguments_of_their_type():
    @tool
    def tally(name: str, **counts: int):
        return [name, counts]

    assert tally.spec.parameters["additionalProperties"] == {"type": "integer"}
    assert tally.invoke({"name": "a", "counts": "2", "red": 1}, CTX) == ["a", {"counts": 2, "red": 1}]
    with pytest.raises(ToolError, match="red: Input should be a valid integer"):
        tally.invoke({"name": "a", "red": "many"}, CTX)


def test_unpacked_kwargs_are_named_parameters():
    @tool
    def go(**leg: Unpack[Leg]):
        """Go.

        Args:
            nights: How long.
        """
        return leg

    assert go.spec.parameters["required"] == ["city", "by"]
    assert go.invoke({"city": "Oslo", "by": "air"}, CTX) == {"city": "Oslo", "by": "air"}
    assert "Unknown argument" in go.spec.check({"city": "Oslo", "by": "air", "other": 1})


@pytest.mark.parametrize("name", ["self", "host", "ctx", "from_", "key", "tenant"])
def test_kwargs_do_not_reach_what_the_host_sets(name):
    class Api:
        def fetch(self, host, ctx, from_: Annotated[int, Field(alias="from")], key, **query):
            return [host, from_, key, query]

    fetch = tool(functools.partial(Api().fetch, "h", key="k", tenant="t"))
    assert fetch.invoke({"from": 1, "q": 2}, CTX) == ["h", 1, "k", {"tenant": "t", "q": 2}]
    with pytest.raises(ToolError, match=f"{name}: Unknown argument"):
        fetch.invoke({"from": 1, name: "mine"}, CTX)


def test_parameters_that_go_by_position():
    @tool
    def total(ctx, start: int, /, step: int = 1, *numbers: int, unit: str = "kg"):
        return [ctx.deps, start, step, numbers, unit]

    assert total.invoke({"start": 5, "numbers": [1, "2"]}, CTX) == ["pool", 5, 1, [1, 2], "kg"]
    assert tool(math.sqrt).invoke({"x": 9}, CTX) == 3
    assert list(tool(lambda q, *args: q, name="echo").spec.parameters["properties"]) == ["q"]


def test_callable_objects():
    @dataclass
    class Greet:
        """Greet someone."""

        word: str

        def __call__(self, name: "str", ctx: ToolContext):
            return f"{self.word} {name} {ctx.deps}"

    class Later:
        async def __call__(self, a: int, b: int):
            """Add."""
            return a + b

    greet, later = tool(Greet("Hei")), tool(Later(), name="add")
    assert (greet.spec.name, greet.spec.description) == ("Greet", "Greet someone.")
    assert greet.invoke({"name": "Ada"}, CTX) == "Hei Ada pool"
    assert (later.spec.description, later.is_async, greet.is_async) == ("Add.", True, False)
    assert asyncio.run(tool(functools.partial(Later(), b=2)).invoke({"a": 1}, CTX)) == 3
    with pytest.raises(ConfigurationError, match="callable object"):
        tool(Greet)


@pytest.mark.parametrize(
    "hint",
    [
        ToolContext[str],
        ToolContext["Undefined"],
        ToolContext[str] | None,
        Optional["ToolContext[Undefined]"],  # noqa: F821
        Annotated[ToolContext, "The call"],
        "ToolContext[Undefined] | None",
        "worker.ToolContext",
    ],
    ids=str,
)
def test_a_context_is_recognised_however_it_is_hinted(hint):
    def deps(call):
        return call.deps

    deps.__annotations__["call"] = hint
    assert (tool(deps).spec.parameters["properties"], tool(deps).invoke({}, CTX)) == ({}, "pool")


MODULE = """
from __future__ import annotations
from typing import TYPE_CHECKING
from turnwheel_worker import tool
if TYPE_CHECKING:
    import decimal
    from datetime import date as Day, no_such_name
    from absent import Frame, Pool
    from turnwheel_worker import ToolContext, ToolContext as Call

@tool
def due(day: Day, fees: list[decimal.Decimal], a: ToolContext[Pool], b: Call) -> Frame:
    return [day.year, sum(fees), a.deps, b.deps]

def load(frame: Frame): ...
"""


def test_imports_under_type_checking_are_made_only_where_a_parameter_needs_them(tmp_path, monkeypatch):
    (path := tmp_path / "billing.py").write_text(MODULE)
    spec = importlib.util.spec_from_file_location("billing", path)
    monkeypatch.setitem(sys.modules, "billing", module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)

    assert module.due.invoke({"day": "2030-01-02", "fees": ["1.10"]}, CTX) == [2030, "1.10", "pool", "pool"]
    assert (module.due.spec.returns, hasattr(module, "Day")) == (None, False)
    with pytest.raises(ConfigurationError, match="need Frame, which cannot be imported: No module named"):
        tool(module.load)


def test_a_call_is_the_same_with_an_empty_default_spelled_out():
    class Order(BaseModel):
        id: int
        notes: dict[str, str] = Field(default_factory=dict)

    @tool
    def refund(order: Order, *tags: str) -> None: ...

    essence = refund.spec.arguments.essence
    assert essence({"order": {"id": 1, "notes": {}}, "tags": []}) == essence({"order": {"id": 1}})
    assert essence({"order": {"id": 1}, "tags": ["late"]}) != essence({"order": {"id": 1}})


@pytest.mark.parametrize("number", ["20300102", "2030", "20300102093000", "0", "-1.5"])
def test_a_number_is_not_taken_for_a_moment_of_1970(number):
    class Visit(BaseModel):
        at: list[datetime | None]

    @tool
    def book(visit: Visit, day: date | None = None, code: str | datetime = "") -> list[str]:
        return [visit.at[0].isoformat(), code]

    for input in ({"visit": {"at": [number]}}, {"visit": {"at": ["2030-01-02"]}, "day": number}):
        with pytest.raises(ToolError, match=f"{number} is not a date"):
            book.invoke(input, CTX)
    unix_time = {"visit": {"at": ["1893576600"]}, "code": number}
    assert book.invoke(unix_time, CTX) == ["2030-01-02T09:30:00+00:00", number]
    assert Arguments({"type": "string", "format": "date-time"}, is_output=True).mistake_in(number)
