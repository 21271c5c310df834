"""Permuting the axes of a volume, which pins down the 3-D operators that have no peer."""

import itertools

import numpy as np

SHAPE = (2, 4, 4, 5, 6)
ORDERS = list(itertools.permutations(range(3)))[1:]


def permuted(array, order):
    return array.transpose(0, 1, *np.add(order, 2))
