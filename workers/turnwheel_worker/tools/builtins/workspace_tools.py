"""The workspace as the model sees it. The docstrings are the tools' descriptions."""

import io
from itertools import islice
from typing import Annotated

from pydantic import Field

from turnwheel_worker.tools.base import ToolContext, ToolError
from turnwheel_worker.tools.builtins.directories import Directories
from turnwheel_worker.tools.builtins.files import MAX_FILE_BYTES, Files, path_names
from turnwheel_worker.tools.builtins.sandbox import CommandResult, Sandbox

_MAX_READ_BYTES = 128 * 1024
_MAX_LISTED = 1000
# Linux takes 128 KiB in one argument.
_MAX_ARGUMENT_BYTES = 100_000
# `grep -r` follows a link only as its operand. With no operand, it prints paths without a leading "./".
_SEARCH = (
    'real=$(realpath -e -- "./$1") || exit 2;'
    ' [ "$real" = "$PWD${1:+/$1}" ] || { echo "Symbolic links are not followed."; exit 2; };'
    ' exec grep -rnHIsP --devices=skip --include="$2" -e "$3" -- ${1:+"$1"}'
)

Count = Annotated[int, Field(ge=1, le=MAX_FILE_BYTES)]


class WorkspaceTools:
    def __init__(self, directories: Directories, sandbox: Sandbox) -> None:
        self._directories = directories
        self._sandbox = sandbox

    def shell(self, command: str, ctx: ToolContext) -> CommandResult:
        """Run a bash command in /workspace, with no network and no input.

        Files in /workspace last for the whole conversation. Nothing else does: variables, /tmp and
        background processes end with the command. Time, memory and output are limited.
        """
        return self._run(ctx, "bash", "-c", "--", command)

    def read_file(self, path: str, ctx: ToolContext, first_line: Count = 1, max_lines: Count = 2000) -> str:
        """Read lines of a text file in /workspace. If more remain, a last line says how to go on."""
        lines = io.BytesIO(self._files(ctx).read(path))
        content = b"".join(islice(lines, first_line - 1, first_line - 1 + max_lines))
        if b"\0" in content:
            raise ToolError(f"{path!r} is not a text file. Use the shell.")
        if not content and first_line > 1:
            raise ToolError(f"{path!r} has fewer than {first_line} lines.")
        if len(content) > _MAX_READ_BYTES:
            content = content[: content.rfind(b"\n", 0, _MAX_READ_BYTES) + 1]
            if not content:
                raise ToolError(f"Line {first_line} is longer than {_MAX_READ_BYTES} bytes. Use the shell.")
        elif not lines.read(1):
            return content.decode(errors="replace")
        next_line = first_line + content.count(b"\n")
        return f"{content.decode(errors='replace')}[The file goes on at first_line={next_line}.]"

    def write_file(self, path: str, content: str, ctx: ToolContext) -> str:
        """Create or replace a text file in /workspace, with any directories that it needs."""
        data = content.encode()
        self._files(ctx).write(path, data)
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
        files = self._files(ctx)
        content, old, new = files.read(path), old_text.encode(), new_text.encode()
        count = content.count(old)
        if count == 0:
            raise ToolError(f"old_text does not occur in {path!r}. Whitespace must match exactly.")
        if count > 1 and not replace_all:
            raise ToolError(f"old_text occurs {count} times. Include more around it, or set replace_all.")
        if len(content) + count * (len(new) - len(old)) > MAX_FILE_BYTES:
            raise ToolError(f"The edit would make {path!r} larger than {MAX_FILE_BYTES} bytes.")
        files.write(path, content.replace(old, new))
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
        glob = glob.removeprefix("**/") or "*"
        # grep would take these literally, and find nothing.
        if "/" in glob or "{" in glob:
            raise ToolError("glob matches a file's name, with *, ? and [...] only. Put directories in path.")
        # In the sandbox, where a slow pattern costs the worker nothing and can be killed.
        outcome = self._run(
            ctx, "sh", "-c", _SEARCH, "search_files", "/".join(path_names(path)), glob, pattern
        )
        if outcome.stopped:
            raise ToolError(f"The search was stopped: {outcome.stopped}.")
        if outcome.exit_code == 1:
            return "No matches."
        if outcome.exit_code != 0:
            raise ToolError(f"The search failed or could not read every file. {outcome.output}")
        return outcome.output

    def _files(self, ctx: ToolContext) -> Files:
        return Files(self._directories.prepare(ctx.scope))

    def _run(self, ctx: ToolContext, *command: str) -> CommandResult:
        if any("\0" in word or len(word.encode()) > _MAX_ARGUMENT_BYTES for word in command):
            raise ToolError(f"A command or a pattern has at most {_MAX_ARGUMENT_BYTES} bytes, and no NUL.")
        return self._sandbox.run(command, self._directories.prepare(ctx.scope), ctx.signal)
