"""The command line that makes a sandbox: what a command can see, who it is, and what the kernel allows it."""

import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from turnwheel_worker.tools.builtins.limits import ShellLimits

MOUNT_POINT = "/workspace"
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
#: A session's two directories.
FILES, HOME = "files", "home"
#: The user and group of a root worker's commands. Real root is exempt from the limit on processes, and owns
#: the host's device nodes even with no capabilities.
NOBODY = 65534
#: The first byte of output. It shows that the sandbox was built, and kills the launcher if nobody is reading.
READY = b"."

# Not /usr/local, /usr/src or the rest of /etc, where images keep their application and its secrets.
_SYSTEM = (
    *(f"{prefix}/{name}" for prefix in ("/usr", "") for name in ("bin", "sbin", "lib", "lib64", "libexec")),
    "/usr/include",
    "/usr/share",
    "/etc/alternatives",
    "/etc/ld.so.cache",
)
_HOME_POINT = "/home/sandbox"
_ENVIRONMENT = {"PATH": SYSTEM_PATH, "HOME": _HOME_POINT, "LANG": "C.UTF-8"}
# Short of memory, the kernel should choose a command before the worker.
_VOLUNTEER = "echo 1000 >/proc/self/oom_score_adj"
# bubblewrap's own --disable-userns cannot be combined with a user map that we write.
_LEAVE_ROOT = (
    f"{_VOLUNTEER} && echo 0 >/proc/sys/user/max_user_namespaces && exec setpriv --pdeathsig keep"
    f' --reuid {NOBODY} --regid {NOBODY} --clear-groups --inh-caps -all "$@"'
)
# The launcher stays as process 1. When it exits, the kernel kills whatever the command left running.
_LAUNCH = f'{_VOLUNTEER} && cd {MOUNT_POINT} && printf {READY.decode()} && "$@" </dev/null; exit'


def is_root() -> bool:
    return os.geteuid() == 0


def hand_over(descriptor: int) -> None:
    """Give what the worker made to the user that commands run as."""
    if is_root():
        os.fchown(descriptor, NOBODY, NOBODY)


def system_mounts(extra: Iterable[Path], private: Iterable[Path]) -> list[str]:
    """Read-only programs and libraries, with empty directories over `private` and the worker's own code."""
    arguments = []
    visible = []
    for path in map(Path, _SYSTEM):
        if path.is_symlink():
            arguments += ["--symlink", os.readlink(path), str(path)]
        elif path.exists():
            visible.append(path)
    visible += extra
    for path in visible:
        # Left to bubblewrap, the parents would be closed to anyone but the worker's user.
        arguments += ["--dir", str(path.parent), "--ro-bind", str(path), str(path)]
    hidden = {path for path in (*private, *_code_directories()) if any(map(path.is_relative_to, visible))}
    for path in sorted(hidden):
        if path.is_dir() and hidden.isdisjoint(path.parents):
            arguments += ["--tmpfs", str(path), "--remount-ro", str(path)]
    return arguments


def _code_directories() -> Iterator[Path]:
    standard_library = (sysconfig.get_path("stdlib"), sysconfig.get_config_var("DESTSHARED"))
    return (Path(entry).resolve() for entry in (os.curdir, *sys.path) if entry not in standard_library)


@contextmanager
def name_files() -> Iterator[dict[str, int]]:
    """Pipes that hold the sandbox's own /etc files, by path. Programs expect a user name and `localhost`."""
    user, group = (NOBODY, NOBODY) if is_root() else (os.getuid(), os.getgid())
    contents = {
        "/etc/passwd": f"sandbox:x:{user}:{group}::{_HOME_POINT}:/bin/bash\n",
        "/etc/group": f"sandbox:x:{group}:\n",
        "/etc/hosts": "127.0.0.1 localhost sandbox\n",
    }
    with ExitStack() as stack:
        readers = {}
        for path, content in contents.items():
            readers[path], writer = os.pipe()
            stack.callback(os.close, readers[path])
            with open(writer, "w", encoding="ascii") as pipe:
                pipe.write(content)
        yield readers


def command_line(
    command: Sequence[str],
    session: Path,
    mounts: Sequence[str],
    limits: ShellLimits,
    *,
    largest_file: int,
    files: Mapping[str, int],
    info_fd: int,
) -> list[str]:
    """bubblewrap reports process 1 on `info_fd`. For root, it then waits for its standard input to close."""
    if is_root():
        identity = ["--userns-block-fd", "0", "--cap-drop", "ALL"]
        for capability in ("CAP_SETUID", "CAP_SETGID", "CAP_SYS_RESOURCE"):
            identity += ["--cap-add", capability]
        become_user = ["sh", "-c", _LEAVE_ROOT, "sh"]
    else:
        identity, become_user = ["--disable-userns"], []
    scratch = ["--perms", "1777", "--size", str(limits.file_bytes), "--tmpfs"]
    return [
        *("--unshare-all", "--unshare-user", "--hostname", "sandbox", *identity),
        *("--die-with-parent", "--new-session", "--as-pid-1", "--info-fd", str(info_fd)),
        *(word for variable in _ENVIRONMENT.items() for word in ("--setenv", *variable)),
        *("--proc", "/proc", "--dev", "/dev", *scratch, "/dev/shm", *scratch, "/tmp"),
        # Before the mounts, so that an operator's `read_only` can take their place.
        *("--dir", "/etc"),
        *(word for path, fd in files.items() for word in ("--perms", "0444", "--file", str(fd), path)),
        *mounts,
        *("--bind", str(session / FILES), MOUNT_POINT),
        *("--dir", os.path.dirname(_HOME_POINT), "--bind", str(session / HOME), _HOME_POINT),
        *("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/"),
        "--",
        *become_user,
        *("prlimit", f"--nproc={limits.processes}", f"--data={limits.memory_bytes}"),
        *(f"--fsize={largest_file}", "--core=0", "--"),
        *("sh", "-c", _LAUNCH, "sh", *command),
    ]


def map_users(pid: int) -> None:
    """Let a root worker's sandbox be built by root and then run by nobody."""
    for name in ("uid_map", "gid_map"):
        Path(f"/proc/{pid}/{name}").write_text(f"0 0 1\n{NOBODY} {NOBODY} 1\n")
