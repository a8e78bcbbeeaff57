"""One offline HTML page about a fitted model, made of the parts of a study's report."""
