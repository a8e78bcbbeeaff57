"""Numerical solvers on plain arrays. They know nothing of bags.

When a change alters their results beyond their tolerances, raise `SOLVERS_VERSION` in `milpipe.versions`.
"""
