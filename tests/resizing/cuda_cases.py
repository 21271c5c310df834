"""Calls that reach the kernels and limits of resizing on the GPU."""

from tests.resizing.builders import interpolate, pad


def other_kernels():
    yield interpolate((1, 2, 3, 4, 5), (5, 5, 6), "cubic").labelled("three launches")
    yield interpolate((1, 5, 3, 70), (2, 3), "linear antialias").labelled("teams")


def other_dtypes():
    for dtype in "uint8", "complex128":
        call = pad((2, 3, 4), (1, 2), value=3)
        yield call.having(input=(10 * abs(call.inputs["input"])).astype(dtype))


def many_planes(batch, channels):
    return {"interpolate": interpolate((batch, channels, 2), 1)}


def channels_last():
    return {
        "interpolate": interpolate((2, 5, 3, 4), (5, 7)),
        "interpolate, whole sectors": interpolate((2, 32, 2, 3), (3, 2)),
        "interpolate, by axis": interpolate((2, 3, 3, 4), (5, 7), "lanczos"),
        "pad": pad((2, 5, 3, 4), (1, 2, 2, -1), "symmetric"),
    }
