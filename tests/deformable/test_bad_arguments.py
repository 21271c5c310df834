"""The bad arguments that only deformable convolution can be given."""

import pytest

from tests.operators.catalogue import taking
from tests.operators.refusals import assert_change_is_refused, resized


@pytest.mark.parametrize("key", ["offset", "mask"])
@pytest.mark.parametrize("call", taking("offset"), ids=str)
def test_offsets_and_masks_of_the_wrong_shape(device, call, key):
    array = call.inputs[key]
    wrong = [resized(array, axis, size + 1) for axis, size in enumerate(array.shape)]
    three_groups = resized(array, 1, array.shape[1] // 2 * 3)
    for bad in (*wrong, three_groups, array[:, :0]):
        assert_change_is_refused(ValueError, call, device, bad.shape, **{key: bad})
