"""The speed that the project aims for, as a peer's time over ours: on the CPU, unless named."""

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
    "grid_sample": {"forward": 3, "train": 4, "penalty": 3},
    "interpolate": {"forward": 2, "train": 2.5},
    "deform_attention": {"forward": 10, "train": 10},
    "activation": {"forward": 1, "train": 1.1},
    "normalization": {"forward": 1.3, "train": 1.3},
    "channels_last_max_pool": {"forward": 1.1},
    "channels_last_grouped_conv": {"forward": 1.4},
    "channels_last_dense_conv": {"forward": 1.3},
    "networks": {"forward": 1.15, "train": 1.8, "penalty": 1.8},
    "other_networks": {"forward": 1, "train": 1.3},
}
WORST_ROW = 0.8
# Exceptions, by a row's family or its name. The named layers are those that C order suits least.
WORST_ROW_OF = {"networks": 0.9} | dict.fromkeys(
    (
        *("channels_last_max_pool", "channels_last_grouped_conv", "channels_last_dense_conv"),
        *("conv-1x1", "conv-expand", "conv-shortcut", "conv-3x1x1", "conv-strided"),
        *("conv_transpose", "gconv-x3d", "gconv-mobilenet"),
        *("avgpool-densenet", "avgpool-small", "adaptive-psp"),
    ),
    0.85,
)
SCIENTIFIC_MEAN, SCIENTIFIC_WORST_ROW = 1.5, 0.5  # against each row's fastest peer
WORST_AGAINST_SCIPY = 1
TWO_THREADS = 1.7
# Against PyTorch and torchvision without TF32, in the faster memory format.
ON_A_GPU = dict.fromkeys(("dense_conv", "conv_transpose"), 0.7) | dict.fromkeys(
    (
        *("max_pool", "max_unpool", "avg_pool", "adaptive_pool", "grouped_conv", "deform_conv"),
        *("roi_pool", "roi_align", "ps_roi", "nms", "box_overlap"),
    ),
    1.3,
)

# These are ceilings.
PENALTY_OVER_TRAIN = 3
CLIFF_OVER_PEER, CLIFF_OVER_FLOOR = 3, 50
ADAPTER_OVER_ARRAYS = 1.15
DEFORMABLE_OVER_PLAIN_3D = 4
TINY_CALL_MICROSECONDS = 20
IMPORT_MILLISECONDS = 50
