"""What the chaos run and its workers both know."""

OPERATOR = "operator"
#: The tenants that have keys of their own.
KEYS = {"acme": "key-of-acme", "hooli": "key-of-hooli"}


def instructions_for(tenant, number):
    return f"You work for ~{tenant}~ on plan {number}."
