"""The groups of tools that `Tools.defaults` adds."""

from turnwheel_worker.tools.builtins.images import ImageGeneration
from turnwheel_worker.tools.builtins.limits import ShellLimits
from turnwheel_worker.tools.builtins.workspace import Workspace

__all__ = ["ImageGeneration", "ShellLimits", "Workspace"]
