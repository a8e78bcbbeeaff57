"""From a study file to the tiles and folds that still have to be computed."""
