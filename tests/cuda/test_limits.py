"""More images, channels and boxes than a grid's y or z axis can count."""

import pytest

from tests.cuda.rehearsal import assert_agrees_with_cpu
from tests.cuda.runtime import why_no_gpu
from tests.families import gathered

MANY = 65_540


CALLS = {
    "images": dict(gathered("cuda_cases", "many_planes", MANY, 1)),
    "channels": dict(gathered("cuda_cases", "many_planes", 1, MANY)),
    "boxes": dict(gathered("cuda_cases", "many_boxes", MANY)),
}
# These give each item a whole warp or block, which takes the host runner tens of seconds.
SLOW_BACKWARD = {
    ("images", "deform_conv"),
    ("channels", "depthwise"),
    ("channels", "conv_transpose"),
}


@pytest.mark.parametrize(
    ("many", "name"), [(many, name) for many, calls in CALLS.items() for name in calls]
)
def test_counts_above_65535(many, name, gpu):
    forward_only = (many, name) in SLOW_BACKWARD and why_no_gpu()
    assert_agrees_with_cpu(CALLS[many][name], gpu, order=0 if forward_only else 1)
