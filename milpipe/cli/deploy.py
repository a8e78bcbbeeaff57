"""`milpipe deploy`."""

COMMANDS = ()
