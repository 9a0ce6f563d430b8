"""The OpenAPI document, with what FastAPI cannot see: tokens, problems, and bodies that we parse."""

from collections.abc import Mapping
from typing import Any, get_args

from fastapi import Depends, FastAPI
from pydantic import BaseModel, TypeAdapter

from turnwheel import problems
from turnwheel.blocks import MediaType
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel_worker.inbound.gateway.access import TENANT_HEADER, Role

_SCHEMAS = "#/components/schemas/{model}"
_MEANINGS = {
    400: "The body is not JSON.",
    401: "The token is missing or unknown.",
    403: "The token is of the other kind, or may not act for this tenant.",
    404: "There is no such thing. It may have expired.",
    408: "The body came too slowly while others were waiting.",
    409: "This contradicts what has already happened.",
    413: "The body is too large.",
    422: "A field or parameter was refused, perhaps by a rule that its schema cannot state.",
    429: "The fleet takes no new turns until it has caught up. Nothing was stored.",
    503: "Redis is unavailable, or the gateway is busy.",
}
_RETRY_AFTER = {"description": "Seconds to wait.", "required": True, "schema": {"type": "integer"}}
_TENANT = {
    "name": TENANT_HEADER,
    "in": "header",
    "description": "The tenant to act for, in UTF-8. Without it: the token's own, or else the operator.",
    "schema": {"type": "string", "minLength": 1, "maxLength": 256},
}

STORED_MEDIA = {
    "description": "The file, as an attachment.",
    "content": {media_type: {} for media_type in get_args(MediaType)},
}


def operation(
    *failures: int,
    role: Role | None = None,
    body: type[BaseModel] | None = None,
    example: JsonObject | None = None,
    successes: Mapping[int, JsonObject] | None = None,
) -> dict[str, Any]:
    """Arguments for a route that takes a token: one of `role`, or else any. They enforce that too."""
    statuses = {401, 403, 422, 503, *failures, *((400, 408, 413) if body else ())}
    extra: JsonObject = {"security": [{each.value: []} for each in Role if role in (None, each)]}
    extra["parameters"] = [_TENANT]
    if body:
        extra["requestBody"] = {
            "required": any(field.is_required() for field in body.model_fields.values()),
            "content": {
                "application/json": {"schema": _reference(body), **({"example": example} if example else {})}
            },
        }
    return {
        "dependencies": [Depends(role.require)] if role else [],
        "responses": {**(successes or {}), **{status: failure(status) for status in sorted(statuses)}},
        "openapi_extra": extra,
    }


def failure(status: int) -> JsonObject:
    return {
        "description": _MEANINGS[status],
        "content": {problems.MEDIA_TYPE: {"schema": _reference(problems.Problem)}},
        **({"headers": {"Retry-After": _RETRY_AFTER}} if status in (429, 503) else {}),
    }


def document(app: FastAPI, *bodies: type[BaseModel]) -> JsonObject:
    """`bodies` are those that routes have named to `operation`."""
    described = app.openapi()
    kinds: list[type[Any]] = [problems.Problem, *bodies]
    _, definitions = TypeAdapter.json_schemas(
        [(kind.__name__, "validation", TypeAdapter(kind)) for kind in kinds],
        ref_template=_SCHEMAS,
    )
    described["components"]["schemas"] |= definitions["$defs"]
    described["components"]["securitySchemes"] = {
        role.value: {"type": "http", "scheme": "bearer", "description": f"One of `{role.variable}`."}
        for role in Role
    }
    return described


def _reference(kind: type) -> JsonObject:
    return {"$ref": _SCHEMAS.format(model=kind.__name__)}
