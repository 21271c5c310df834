"""Sizes at the edge of a tile, a block or a vector."""


def around(*sizes):
    return sorted({size + change for size in sizes for change in (-1, 0, 1)})
