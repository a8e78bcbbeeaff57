"""What a model relies on, measured by changing its input. Any model can be explained so."""
