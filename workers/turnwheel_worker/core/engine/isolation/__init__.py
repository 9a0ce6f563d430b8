"""Running a call in a child process, which can be killed, and whose crash costs only that call."""
