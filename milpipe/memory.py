"""How much memory milpipe may use, and the size of the blocks that it works in."""

BLOCK_VALUES = 2**22
"""Numbers in one temporary block of work: 32 MB of float64.

It is the same on every machine, because the size of a block can change the last bits of a sum.
"""


def rows_per_block(width: int) -> int:
    """Return how many rows of `width` numbers make one block, and at least one."""
    return max(1, BLOCK_VALUES // max(width, 1))
