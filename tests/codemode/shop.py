"""Stand-in tools, with results as awkward as real ones."""

import json

from tests.codemode.harness import ToolFailure

ORDERS = [
    {"id": 41, "customer": "Zoë", "price": 19.99, "status": "late", "placed": "2025-03-09T06:30:00Z"},
    {"id": 42, "customer": "adam", "price": 1250, "status": "paid", "placed": "2025-01-31 23:15:00"},
    {"id": 43, "customer": "Émile", "price": 0.1, "status": "late", "placed": "2024-12-25"},
    {"id": 44, "customer": "Bob", "status": "draft", "placed": "0000-00-00"},
    {"id": 45, "customer": "adam", "price": 19.99, "status": "late", "placed": "2025-07-04T18:05:09+02:00"},
]
USERS = [
    {"id": 1234567890123456789, "name": "spam"},
    {"id": 7, "name": "ann"},
    {"id": 1234567890123456788, "name": "ham"},
]
FILES = {
    "sales.csv": 'region,total\r\nnorth,"1,200.50"\r\nsouth,80\r\nnorth,19.5\r\n',
    "app.log": "10:01 INFO up\n10:02 ERROR db: timeout\n10:07 WARN slow\n10:09 ERROR api: 503\n",
    "config.json": '{"retries": 3, "hosts": ["a", "b"], "debug": null}',
    "event.json": '{"tweet": 1790000000000000001, "score": 0.30000000000000004}',
}


def shop(name, input):
    match name, input:
        case "list_orders", _:
            return [order for order in ORDERS if input.get("status") in (None, order["status"])]
        case "get_order", {"id": 41 | 42 | 43 | 44 | 45 as id}:
            return ORDERS[id - 41]
        case "page", _:
            start = input.get("cursor") or 0
            return {"items": ORDERS[start : start + 2], "next": start + 2 if start < 3 else None}
        case "refund", {"id": 43}:
            raise ToolFailure("Order 43 is already refunded.")
        case "job", {"attempt": attempt}:
            return {"state": "done" if attempt >= 3 else "running"}
        case "flaky", {"attempt": 1 | 2}:
            raise ToolFailure("429 Too Many Requests")
        case "list_users", _:
            return USERS
        case "read_file", {"path": path} if path in FILES:
            return FILES[path]
        case "mcp__tracker__issues", _:
            return json.dumps({"issues": [{"key": "A-1", "open": True}, {"key": "A-2", "open": False}]})
        case "refund" | "flaky" | "notify" | "ban" | "save", _:
            return {"ok": True, **input}
    raise ToolFailure("Not found.")
