"""The uneven sizes of the catalogue's calls. An operator of a lower rank takes the last axes."""

SIZES = (4, 5, 7)
KERNEL = (2, 3, 2)
STRIDE = (2, 1, 2)
DILATION = (1, 1, 2)
PADDING = ((1, 0), (1, 2), (0, 1))
BINS = (2, 2, 3)


def window(rank):
    return {"stride": STRIDE[-rank:], "padding": PADDING[-rank:]}


def dilated_window(rank):
    return window(rank) | {"dilation": DILATION[-rank:]}
