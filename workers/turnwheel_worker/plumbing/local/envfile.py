"""The `.env` file of a project in development."""

import io
import json
import logging
import os
from collections.abc import Mapping
from pathlib import Path

from dotenv import dotenv_values

from turnwheel.errors import ConfigurationError

log = logging.getLogger("turnwheel.dev")

ENV_FILE = Path(".env")


def environ_with_file(shell: Mapping[str, str] = os.environ) -> dict[str, str]:
    """The shell's environment, with the file's values for what is unset or empty there."""
    # Some people give a virtual environment this name.
    if not ENV_FILE.exists() or ENV_FILE.is_dir():
        return dict(shell)
    try:
        content = ENV_FILE.read_bytes()
        # It knows the byte order marks of Notepad and PowerShell.
        text = content.decode(json.detect_encoding(content), "surrogateescape")
    except (OSError, ValueError) as error:
        raise ConfigurationError(f"Cannot read {ENV_FILE.absolute()}: {error}.") from None
    if "\0" in text:
        raise ConfigurationError(f"{ENV_FILE.absolute()} is not a text file.")
    values = dotenv_values(stream=io.StringIO(text, newline=None))
    if None in values.values():
        log.warning("%s has a line without `=`, which sets nothing. Write NAME=value.", ENV_FILE)
    given = {name: value for name, value in values.items() if value is not None}
    if overruled := [name for name, value in given.items() if (shell.get(name) or value) != value]:
        log.warning("The shell's %s is used, not the one in %s.", ", ".join(overruled), ENV_FILE)
    return {**shell, **{name: value for name, value in given.items() if name not in overruled}}
