"""Redis and workers as child processes on this machine, for `dev`, `demo` and tests."""
