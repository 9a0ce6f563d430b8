"""The HTTP gateway that `turnwheel serve` runs. It needs the `gateway` extra."""
