"""The loops over instances that fill tables and kernel rows."""
