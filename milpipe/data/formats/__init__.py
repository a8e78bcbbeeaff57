"""One module per file format. Each gives a `Table` of instances or a whole `Dataset`."""
