"""The ways in: the command line, the HTTP gateway, and the monitoring port."""
