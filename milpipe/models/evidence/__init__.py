"""What `fit` reports beside a model: intervals, plain baselines on the same folds, and results by site."""
