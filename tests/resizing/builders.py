"""Interpolation and padding of seeded random arrays."""

from tests.operators.calls import Call
from tests.operators.seeded import normal

PAD_MODES = ("constant", "reflect", "replicate", "circular", "symmetric")
# Every way of finding taps, in any rank.
FILTERS = {
    "nearest": {"mode": "nearest"},
    "nearest-exact": {"mode": "nearest-exact"},
    "linear": {"mode": "linear"},
    "linear corners": {"mode": "linear", "align_corners": True},
    "linear antialias": {"mode": "linear", "antialias": True},
    "cubic": {"mode": "cubic"},
    "cubic corners": {"mode": "cubic", "align_corners": True},
    "cubic antialias": {"mode": "cubic", "antialias": True},
    "cubic both": {"mode": "cubic", "antialias": True, "align_corners": True},
    "lanczos": {"mode": "lanczos", "antialias": True},
    "area": {"mode": "area"},
}


def interpolate(shape, size=None, filter="linear", seed=0, **options):
    options = FILTERS[filter] | ({} if size is None else {"size": size}) | options
    return Call("interpolate", {"input": normal(*shape, seed=seed)}, options)


def pad(shape, pad, mode="constant", seed=0, **options):
    return Call("pad", {"input": normal(*shape, seed=seed)}, {"pad": pad, "mode": mode} | options)
