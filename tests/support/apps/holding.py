"""A module that opens a connection, starts a thread or gives all sockets a timeout, as it is imported."""

import os
import socket
import threading
from urllib.parse import urlsplit

from turnwheel_worker import Runtime, Tools, tool

if os.environ["TEST_HOLDS"] == "connection":
    redis = urlsplit(os.environ["TURNWHEEL_REDIS_URL"])
    connection = socket.create_connection((redis.hostname, redis.port))
elif os.environ["TEST_HOLDS"] == "timeout":
    socket.setdefaulttimeout(60)
else:
    helper = threading.Thread(target=threading.Event().wait, daemon=True)
    helper.start()


@tool(isolated=True)
def identify() -> list:
    connection.sendall(b"CLIENT ID\r\n")
    return [os.getpid(), connection.recv(100)]


@tool(isolated=True)
def has_helper() -> bool:
    return helper.is_alive()


@tool(isolated=True)
def default_timeout() -> float:
    return socket.getdefaulttimeout()


runtime = Runtime(Tools([identify, has_helper, default_timeout]))
