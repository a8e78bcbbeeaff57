"""Single cells: AnnData, FCS files, and the scales on which their values are compared."""
