"""The speed that the project aims for on the CPU, as a peer's time over ours."""

AGAINST_PYTORCH = {
    "max_pool": {"forward": 8, "train": 5},
    "grouped_conv": {"forward": 2, "train": 4},
    "dense_conv": {"forward": 0.8, "train": 1},
    "deform_conv": {"forward": 5, "train": 10},
    "roi_pool": {"forward": 6, "train": 4},
    "roi_align": {"forward": 6, "train": 10},
    "avg_pool": {"forward": 2, "train": 2},
    "adaptive_pool": {"forward": 2, "train": 2},
    "conv_transpose": {"forward": 1, "train": 1},
    "nms": {"forward": 2},
}
AGAINST_FASTEST_PEER = {
    "max_pool": {"forward": 1.2, "train": 1.3, "penalty": 1.5},
    "grouped_conv": {"forward": 1.4, "train": 4, "penalty": 3},
    "dense_conv": {"forward": 1.1, "train": 1.4, "penalty": 1.2},
    "deform_conv": {"forward": 1.5, "train": 20},
    "roi_pool": {"forward": 1.5, "train": 6},
    "roi_align": {"forward": 4, "train": 15},
}
WORST_ROW = 0.8
NETWORK_AGAINST_PYTORCH = 1.2
TWO_THREADS = 1.7

# These are ceilings.
PENALTY_OVER_TRAIN = 3
ADAPTER_OVER_ARRAYS = 1.15
DEFORMABLE_OVER_PLAIN_3D = 4
TINY_CALL_MICROSECONDS = 20
IMPORT_MILLISECONDS = 50
