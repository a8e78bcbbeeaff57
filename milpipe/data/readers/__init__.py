"""From files and data frames to a `Dataset`, with one module for each format."""
