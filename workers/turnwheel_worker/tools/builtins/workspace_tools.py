"""The workspace as the model sees it. The docstrings are the tools' descriptions."""

import io
from dataclasses import replace
from itertools import islice
from typing import Annotated

from pydantic import Field

from turnwheel_worker.tools.base import ToolContext, ToolError
from turnwheel_worker.tools.builtins import editing
from turnwheel_worker.tools.builtins.bubblewrap import FILES
from turnwheel_worker.tools.builtins.directories import Directories
from turnwheel_worker.tools.builtins.environment import ShellEnvironment
from turnwheel_worker.tools.builtins.files import MAX_FILE_BYTES, Files, path_names
from turnwheel_worker.tools.builtins.limits import ShellLimits
from turnwheel_worker.tools.builtins.quota import Quota, Usage
from turnwheel_worker.tools.builtins.sandbox import CommandResult, Sandbox
from turnwheel_worker.tools.builtins.searching import search_command

_MAX_READ_BYTES = 128 * 1024
_MAX_LISTED = 1000
# Linux takes 128 KiB in one argument.
_MAX_ARGUMENT_BYTES = 100_000

Count = Annotated[int, Field(ge=1, le=MAX_FILE_BYTES)]


class WorkspaceTools:
    def __init__(
        self, directories: Directories, sandbox: Sandbox, limits: ShellLimits, environment: ShellEnvironment
    ) -> None:
        self._directories = directories
        self._sandbox = sandbox
        self._limits = limits
        self._environment = environment

    def shell(self, command: str, ctx: ToolContext) -> CommandResult:
        """Run a bash command in /workspace, with no network and no input.

        Files in /workspace, and programs' settings in ~, last for the whole conversation. Variables, /tmp
        and background processes end with the command. Time, memory, disk and output are limited.
        """
        _check_arguments(command)
        session = self._directories.prepare(ctx.scope)
        quota = Quota(session, self._limits)
        quota.admit(command)
        result = self._sandbox.run(self._environment.command(command), session, ctx.signal, quota)
        if quota.full:
            note = "The workspace was full, so this command could write nothing. Delete files with `rm` first"
        elif not result.stopped and quota.outgrown_in_the_end():
            note = f"The workspace is now full. {quota.advice}"
        else:
            return result
        return replace(result, output=f"{result.output}[{note}.]")

    def read_file(self, path: str, ctx: ToolContext, first_line: Count = 1, max_lines: Count = 2000) -> str:
        """Read lines of a text file in /workspace. If more remain, a last line says how to go on."""
        lines = io.BytesIO(self._files(ctx).read(path))
        content = b"".join(islice(lines, first_line - 1, first_line - 1 + max_lines))
        editing.require_text(content, path)
        if not content and first_line > 1:
            raise ToolError(f"{path!r} has fewer than {first_line} lines.")
        if len(content) > _MAX_READ_BYTES:
            content = content[: content.rfind(b"\n", 0, _MAX_READ_BYTES) + 1]
            if not content:
                raise ToolError(f"Line {first_line} is longer than {_MAX_READ_BYTES} bytes. Use the shell.")
        elif not lines.read(1):
            return _shown(content)
        next_line = first_line + content.count(b"\n")
        return f"{_shown(content)}[The file goes on at first_line={next_line}.]"

    def write_file(self, path: str, content: str, ctx: ToolContext) -> str:
        """Create or replace a text file in /workspace, with any directories that it needs."""
        data = content.encode()
        self._write(ctx, path, data)
        return f"Wrote {len(data)} bytes."

    def edit_file(
        self,
        path: str,
        old_text: Annotated[str, Field(min_length=1)],
        new_text: str,
        ctx: ToolContext,
        replace_all: bool = False,
    ) -> str:
        """Replace exact text in a file in /workspace. It must occur just once, unless replace_all is true."""
        content, count = editing.replace(
            self._files(ctx).read(path), old_text, new_text, path, every=replace_all
        )
        self._write(ctx, path, content)
        return f"Made {count} replacement{'s' if count > 1 else ''}."

    def list_files(self, ctx: ToolContext, path: str = ".", depth: Count = 2) -> list[str]:
        """List a directory in /workspace, `depth` levels down. Directories end in a slash."""
        paths = self._files(ctx).list(path, depth, _MAX_LISTED + 1)
        more = [f"[More than {_MAX_LISTED} entries; the rest are left out.]"] if paths[_MAX_LISTED:] else []
        return sorted(paths[:_MAX_LISTED]) + more

    def search_files(self, pattern: str, ctx: ToolContext, path: str = ".", glob: str = "*") -> str:
        """Find lines that match a Perl-compatible regular expression, in one text file or a directory's.

        `glob` selects files by name, as in *.py. Each match is `file:line:text`.
        """
        _check_arguments(pattern, glob)
        command = search_command(pattern, "/".join(path_names(path)), glob)
        outcome = self._sandbox.run(command, self._directories.prepare(ctx.scope), ctx.signal)
        if outcome.stopped:
            raise ToolError(f"The search was stopped: {outcome.stopped}.")
        if outcome.exit_code != 0:
            raise ToolError(f"The search failed or could not read every file. {outcome.output}")
        return outcome.output or "No matches."

    def _files(self, ctx: ToolContext) -> Files:
        return Files(self._directories.prepare(ctx.scope) / FILES)

    def _write(self, ctx: ToolContext, path: str, content: bytes) -> None:
        session = self._directories.prepare(ctx.scope)
        files = Files(session / FILES)
        size = files.size(path)
        more = Usage(len(content) - (size or 0), 1 if size is None else 0)
        if more.exceeds(Usage(0, 0)):
            Quota(session, self._limits).require_room(more)
        files.write(path, content)


def _check_arguments(*words: str) -> None:
    if any("\0" in word or len(word.encode()) > _MAX_ARGUMENT_BYTES for word in words):
        raise ToolError(f"A command or a pattern has at most {_MAX_ARGUMENT_BYTES} bytes, and no NUL.")


def _shown(content: bytes) -> str:
    if editing.is_utf8(content):
        return content.decode()
    warning = (
        "[This is not UTF-8. Each \ufffd stands for bytes that edit_file keeps and write_file would lose.]"
    )
    return f"{warning}\n{content.decode(errors='replace')}"
