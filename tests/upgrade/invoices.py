"""A request with an output class, in either release. As a program, it prints the id of the ended turn."""

import sys

from pydantic import BaseModel

from turnwheel import Client


class Line(BaseModel):
    cents: int
    note: str | None


class Invoice(BaseModel):
    lines: list[Line]


def submit(client, model, input="Read it.", structured_output=Invoice):
    return client.submit(input, model=model, structured_output=structured_output, request_id="invoice")


if __name__ == "__main__":
    with Client() as client:
        print(submit(client, sys.argv[1]).result(timeout=30).id)
