"""What one command may use, and what a session may keep."""

from dataclasses import dataclass

from turnwheel.errors import ConfigurationError
from turnwheel_worker.tools.options import checked, seconds

MIB = 1024 * 1024


@dataclass(frozen=True)
class ShellLimits:
    seconds: float = 120
    #: For all of the command's processes together.
    memory_bytes: int = 1024 * MIB
    #: Threads count as processes.
    processes: int = 256
    #: The largest file that it may write, and the size of each of `/tmp` and `/dev/shm`.
    file_bytes: int = 256 * MIB
    #: How much output is kept: half from the start, and half from the end.
    output_bytes: int = 64 * 1024
    #: All that a session keeps on the volume. Directories and links count as files.
    workspace_bytes: int = 1024 * MIB
    workspace_files: int = 100_000

    def __post_init__(self) -> None:
        checked("ShellLimits", "seconds", self.seconds, rule=seconds)
        for name, value in vars(self).items():
            if name != "seconds" and (type(value) is not int or value < 2):
                raise ConfigurationError(
                    f"ShellLimits: {name} must be a whole number above 1, not {value!r}."
                )
