"""Tables computed on a GPU, through CuPy."""
