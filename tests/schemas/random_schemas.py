"""Schemas in two drafts, and values, drawn from few enough parts that many of the values fit."""

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
NAMES = ["a", "b", "$top", "größe"]
SCALARS = [None, True, 0, 1, 2.5, "", "a", "1", "a/b", "é", "[1]"]
TYPES = ["object", "array", "string", "integer", "number", "boolean", "null"]
PATTERNS = ["^a", "^(?!a)", r"^\W"]


def value(random, depth=2):
    kind = random.random() if depth else 1
    if kind < 0.25:
        return an_object(random, depth - 1)
    if kind < 0.45:
        return [value(random, depth - 1) for _ in range(random.randrange(4))]
    return random.choice(SCALARS)


def an_object(random, depth=2):
    return {name: value(random, depth) for name in random.sample(NAMES, random.randrange(4))}


def schema(random):
    old = random.random() < 0.4
    place = "definitions" if old else "$defs"

    def node(depth, inside):
        """A reference stands only `inside` a value, so that no check goes round for ever."""
        if random.random() < 0.1:
            return random.random() < 0.7
        if inside and random.random() < 0.2:
            return {"$ref": random.choice(["#", f"#/{place}/x", f"#/{place}/y"]), **keywords(0, inside, 1)}
        return keywords(depth, inside, random.randint(1, 3))

    def keywords(depth, inside, count):
        def member():
            return node(depth - 1, True)

        def branch():
            return node(depth - 1, inside)

        def some(make):
            return [make() for _ in range(random.randint(1, 2))]

        def names():
            return random.sample(NAMES, random.randint(1, 2))

        leaves = [
            lambda: {"type": random.choice(TYPES)},
            lambda: {"type": random.sample(TYPES, 3)},
            lambda: {"enum": random.sample(SCALARS, random.randint(1, 4))},
            lambda: {"pattern": random.choice(PATTERNS)},
            lambda: {"maxItems": random.choice([1, 2, 1000])},
            lambda: {"minItems": 1},
            lambda: {"required": names()[:1]},
            lambda: {"dependencies" if old else "dependentRequired": {"a": names()}},
        ]
        branches = [
            *[lambda: {"properties": {name: member() for name in names()}}] * 4,
            lambda: {"properties": {"a": member()}, "additionalProperties": False},
            lambda: {"properties": {"b": member()}, "required": ["b"]},
            lambda: {"additionalProperties": member()},
            lambda: {"patternProperties": {random.choice(PATTERNS): member()}},
            lambda: {"propertyNames": {"pattern": random.choice(PATTERNS)}},
            lambda: {"items": member()},
            lambda: (
                {"items": some(member), "additionalItems": member()} if old else {"prefixItems": some(member)}
            ),
            lambda: {"contains": member(), **({} if old else {"maxContains": 1})},
            lambda: {} if old else {"unevaluatedProperties": member()},
            *[lambda: {random.choice(["allOf", "anyOf", "oneOf"]): some(branch)}] * 3,
            lambda: {"not": branch()},
            lambda: {"if": branch(), "then": branch(), "else": branch()},
        ]
        makers = random.sample(leaves + branches if depth > 0 else leaves, count)
        return {keyword: rule for make in makers for keyword, rule in make().items()}

    definitions = {name: keywords(2, False, 2) for name in "xy"}
    root = keywords(3, False, random.randint(1, 3)) | {"type": "object", place: definitions}
    if random.random() < 0.15 and not old:
        root["$ref"] = "#/$defs/x"
    return root | {"$schema": DRAFT_7} if old else root
