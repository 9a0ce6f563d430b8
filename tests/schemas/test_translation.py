"""Each provider is sent a schema that it takes, and the same inputs stay valid."""

import json
import os
from random import Random

import pytest
from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for

from tests.admission.helpers import holding
from tests.schemas import random_schemas
from turnwheel.schemas.arguments import Arguments
from turnwheel.schemas.tool_rules import check_input_schema
from turnwheel_worker.outbound.providers.routes import BUILT_IN_ROUTES
from turnwheel_worker.outbound.providers.schema_roots import plain_name
from turnwheel_worker.outbound.providers.tool_schemas import translated
from turnwheel_worker.testing.scripted.conversation import RefusedError
from turnwheel_worker.testing.scripted.schemas import check_tools

RULES = {route.name: route.adapter.schema_rules for route in BUILT_IN_ROUTES}
TEXT = {"type": "string"}
SCHEMAS = int(os.environ.get("RANDOM_SCHEMAS", "150"))


def test_translation_never_changes_which_inputs_are_valid():
    valid = invalid_and_exact = 0
    for seed in range(SCHEMAS):
        random = Random(seed)
        schema = random_schemas.schema(random)
        check_input_schema(schema)
        original, ours = validator_for(schema)(schema), Arguments(schema)
        inputs = [random_schemas.an_object(random) for _ in range(15)]
        verdicts = [(input, original.is_valid(input)) for input in inputs]
        for input, is_valid in verdicts:
            assert (ours.mistake_in(input) is None) == is_valid, (seed, input)
            assert ours.read(input) == input or not is_valid, (seed, input)
            valid += is_valid
        for provider, rules in RULES.items():
            sent = translated(schema, rules)
            check_tools(provider, {f"seed_{seed}": sent})
            shown, is_exact = Draft202012Validator(sent), "Must also fit" not in json.dumps(sent)
            for input, is_valid in verdicts:
                listed = [name for name in input if plain_name(name) in sent["properties"]]
                renamed = {plain_name(name) if name in listed else name: input[name] for name in input}
                # Where a rule became words, the provider may let more through, but never less.
                if is_valid or is_exact:
                    assert shown.is_valid(renamed) == is_valid, (seed, provider, input)
                    invalid_and_exact += not is_valid
    assert min(valid, invalid_and_exact) > SCHEMAS


LOOP = {"type": "object", "properties": {"next": {"$ref": "#/$defs/loop"}}, "required": ["next"]}


@pytest.mark.parametrize(
    ("provider", "schema", "words"),
    [
        ("anthropic", {"type": "object", "properties": {"Invoice Number": TEXT}}, "property keys"),
        ("anthropic", holding({"type": "array", "items": [TEXT]}), "2020-12"),
        ("anthropic", {"type": "object", "oneOf": [{"required": ["a"]}]}, "top level"),
        ("openai", {"type": "object"}, "missing properties"),
        ("openai", holding({"type": "array", "prefixItems": [TEXT]}), "missing items"),
        ("openai", holding({"pattern": "^(?!x)"}), "lookaround"),
        ("openai", holding({"pattern": r"^\p{L}"}), "not a 'regex'"),
        ("xai", holding(True), "true or false"),
        ("xai", holding({"enum": ["text/plain"]}), "slash"),
        ("google", holding({"minimum": 0, "exclusiveMinimum": True}), "2020-12"),
        ("google", holding({"type": "array", "maxItems": 1000}), "too many states"),
        ("google", {"type": "object", "required": ["a"]}, "unspecified property"),
        ("google", holding({"$ref": "#/$defs/loop"}) | {"$defs": {"loop": LOOP}}, "ref loops"),
    ],
)
def test_what_a_provider_refuses_as_written_it_takes_once_translated(provider, schema, words):
    check_input_schema(schema)
    with pytest.raises(RefusedError, match=words):
        check_tools(provider, {"tool": schema})
    check_tools(provider, {"tool": translated(schema, RULES[provider])})


@pytest.mark.parametrize("provider", RULES)
def test_an_ordinary_schema_is_sent_as_it_is(provider):
    tree = {"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#/$defs/Tree"}}}}
    schema = holding({"$ref": "#/$defs/Tree"}) | {"$defs": {"Tree": tree | {"required": ["kids"]}}}
    assert json.dumps(translated(schema, RULES[provider])) == json.dumps(schema)


def test_the_model_still_hears_of_a_rule_that_its_provider_cannot_take():
    field = translated(holding({**TEXT, "description": "A key.", "pattern": "^(?!x)"}), RULES["openai"])
    assert field == holding({**TEXT, "description": 'A key.\nMust also fit: {"pattern":"^(?!x)"}'})


def test_a_union_at_the_root_lists_the_properties_of_its_choices():
    def choice(kind, name):
        properties = {"kind": {"const": kind}, name: TEXT}
        return {"properties": properties, "required": ["kind", name], "additionalProperties": False}

    sent = translated({"oneOf": [choice("a", "id"), choice("b", "slug")]}, RULES["anthropic"])
    assert sent["properties"] == {
        "kind": {"anyOf": [{"const": "a"}, {"const": "b"}]},
        "id": TEXT,
        "slug": TEXT,
    }
    assert sent["required"] == ["kind"]
    assert '"required":["kind","slug"]' in sent["description"]
