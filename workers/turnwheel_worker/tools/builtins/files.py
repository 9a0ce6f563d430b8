"""Files inside one directory, which a hostile command may be changing at the same time.

A path is opened one name at a time, from the descriptor of its parent and never through a symbolic link.
So there is no moment between a check and a use in which a link could be swapped in.
"""

import os
import secrets
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path, PurePosixPath

from turnwheel_worker.tools.base import ToolError
from turnwheel_worker.tools.builtins.bubblewrap import MOUNT_POINT, hand_over
from turnwheel_worker.tools.builtins.limits import MIB

MAX_FILE_BYTES = 8 * MIB
_MAX_PATH_BYTES = 4096
# Without O_NONBLOCK, opening a FIFO would wait for a writer.
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def path_names(path: str) -> tuple[str, ...]:
    """Split a model's path, which is relative to the workspace or begins with its mount point."""
    if "\0" in path or len(path.encode()) > _MAX_PATH_BYTES:
        raise ToolError(f"A path has at most {_MAX_PATH_BYTES} bytes, and no NUL.")
    if path.partition("/")[0] == "~":
        raise ToolError(f"~ is the shell's home, which is outside {MOUNT_POINT}. Leave it out of the path.")
    full = PurePosixPath(MOUNT_POINT, path)
    if ".." in full.parts or not full.is_relative_to(MOUNT_POINT):
        raise ToolError(f"{path!r} must be inside {MOUNT_POINT}, and written without '..'.")
    return full.relative_to(MOUNT_POINT).parts


class Files:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def read(self, path: str) -> bytes:
        with self._parent(path) as (parent, name):
            _require_file(os.stat(name, dir_fd=parent, follow_symlinks=False), path)
            with _closing(os.open(name, _READ, dir_fd=parent)) as descriptor:
                _require_file(os.fstat(descriptor), path)
                with open(descriptor, "rb", closefd=False) as file:
                    content = file.read(MAX_FILE_BYTES + 1)
        _require_size(len(content), path)
        return content

    def size(self, path: str) -> int | None:
        """`None` if there is nothing at the path."""
        try:
            with self._parent(path) as (parent, name):
                return os.stat(name, dir_fd=parent, follow_symlinks=False).st_size
        except ToolError:
            return None

    def write(self, path: str, content: bytes) -> None:
        """Replace the file in one step, so that a crash cannot leave half of it."""
        _require_size(len(content), path)
        if path.endswith("/"):
            raise ToolError(f"{path!r} names a directory. Writing a file creates the directories it needs.")
        with self._parent(path, create=True) as (parent, name):
            mode = 0o644
            with suppress(FileNotFoundError):
                existing = os.stat(name, dir_fd=parent, follow_symlinks=False)
                _require_file(existing, path)
                mode = existing.st_mode & 0o777
            draft = f".turnwheel-{secrets.token_hex(8)}"
            try:
                with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=parent), "wb") as file:
                    os.fchmod(file.fileno(), mode)
                    hand_over(file.fileno())
                    file.write(content)
                os.replace(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=parent)

    def list(self, path: str, depth: int, limit: int) -> Sequence[str]:
        """Give up to `limit` paths, nearest first, so that one crowded directory cannot hide its siblings."""
        found: list[str] = []
        top = path_names(path)
        directories = [top]
        for names in directories:
            with ExitStack() as stack:
                if names is not top:
                    stack.enter_context(suppress(ToolError))  # It is unreadable, or has just been removed.
                descriptor = stack.enter_context(self._open_directory(names, path))
                for entry in islice(stack.enter_context(os.scandir(descriptor)), limit - len(found)):
                    is_directory = entry.is_dir(follow_symlinks=False)
                    found.append("/".join((*names, entry.name)) + ("/" if is_directory else ""))
                    if is_directory and len(names) + 1 < len(top) + depth:
                        directories.append((*names, entry.name))
        return found

    @contextmanager
    def _parent(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        *parents, name = path_names(path) or (".",)
        with self._open_directory(parents, path, create=create) as parent:
            yield parent, name

    @contextmanager
    def _open_directory(self, names: Sequence[str], path: str, *, create: bool = False) -> Iterator[int]:
        """Also turns the block's `OSError` into an error for the model, without the host's paths."""
        descriptor = os.open(self._directory, _READ | os.O_DIRECTORY)
        try:
            for name in names:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=descriptor)
                parent, descriptor = descriptor, os.open(name, _READ | os.O_DIRECTORY, dir_fd=descriptor)
                os.close(parent)
                if create:
                    hand_over(descriptor)
            yield descriptor
        except NotADirectoryError:
            raise ToolError(f"{path!r}: not a directory. Symbolic links are not followed.") from None
        except OSError as error:
            raise ToolError(f"{path!r}: {error.strerror}.") from None
        finally:
            os.close(descriptor)


@contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _require_file(status: os.stat_result, path: str) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{path!r} is not a regular file. Symbolic links are not followed.")


def _require_size(size: int, path: str) -> None:
    if size > MAX_FILE_BYTES:
        raise ToolError(f"{path!r}: the file tools take at most {MAX_FILE_BYTES} bytes. Use the shell.")
