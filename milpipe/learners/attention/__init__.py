"""Gated attention pooling (Ilse, Tomczak and Welling 2018), on NumPy alone.

`projection` reads the bags once and reduces each instance to a few dozen numbers. `exemplars` finds the instances from
which networks start, `network` holds the mathematics of one, and `training` fits one for each inner fold.
"""
