"""Comparing `turn.model_request` with what the scripted provider received."""


def steps_of(turn):
    return [receipt.id for receipt in turn.receipts() if receipt.kind == "model"]


def assert_rebuilt(turns, requests):
    """For turns without media, whose steps made one request each."""
    rebuilt = [turn.model_request(step) for turn in turns for step in steps_of(turn)]
    assert rebuilt == [request.body for request in requests]
