"""`milpipe fit`, `predict` and `score`."""

COMMANDS = ()
