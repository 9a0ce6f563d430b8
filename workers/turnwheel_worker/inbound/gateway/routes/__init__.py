"""The gateway's routes. A route's name is its operation id, and its docstring its description."""
