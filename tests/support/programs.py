"""What some tests need of the machine. Without it they skip, and in CI they fail."""

import os
import shutil

import pytest


def lacking(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def program(name):
    return shutil.which(name) or lacking(f"{name} on PATH")
