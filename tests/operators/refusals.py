"""Holding an error's message to name the function, the argument and both values."""

import numpy as np
import pytest


def assert_refused(error, call, arrays, *mentions):
    with pytest.raises(error, match=rf"^{call.name}: expected .*got ") as raised:
        call(arrays)
    for mention in mentions:
        assert str(mention) in str(raised.value)


def assert_change_is_refused(error, call, device, *mentions, **change):
    """Change one argument, whose name the message must give."""
    call = call.having(**change)
    assert_refused(error, call, call.put(device), *change, *mentions)


def resized(array, axis, size):
    return array.take(np.arange(size), axis, mode="wrap")
