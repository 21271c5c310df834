from typing import Any

from cupyops.core.arrays import Array
from cupyops.core.geometry import Convolution

class Repeat: ...

def prepare(
    arguments: tuple[object, ...],
    transposes: bool,
    options: Convolution,
    x: Array,
    w: Array,
    bias: Array,
    residual: Array,
    y: Array,
) -> Repeat | None: ...
def matches(
    call: Repeat, arguments: tuple[object, ...], x: object, bias: object, residual: object
) -> bool: ...
def run(x: object, w: Array, bias: object, residual: object, call: Repeat) -> Any: ...
