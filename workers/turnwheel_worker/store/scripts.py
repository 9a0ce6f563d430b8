"""The workers' own scripts. They may require this package's Lua libraries, and the client's."""

from functools import partial
from pathlib import Path

from turnwheel.store.scripts import Script

worker_script = partial(Script, folder=Path(__file__).with_name("lua"))
