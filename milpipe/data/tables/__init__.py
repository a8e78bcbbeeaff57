"""From a table with a row per instance to a `Dataset`: its header, the roles of its columns, and its values."""
