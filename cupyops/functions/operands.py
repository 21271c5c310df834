"""Small adjustments to operands, on their way from a public function to a primitive."""

from typing import Any

from cupyops.autograd import Variable


def beside_constants(input: Any, *constants: object) -> Any:
    """Make `input` a Variable if any index or box array is one, so that the result is one too."""
    if not isinstance(input, Variable):
        for constant in constants:
            if isinstance(constant, Variable):
                return Variable(input, requires_grad=False)
    return input


def as_batch(item: Any) -> Any:
    """Give an array or Variable a leading axis of length one. None stays None."""
    return None if item is None else item.reshape((1, *item.shape))


def as_item(batch: Any) -> Any:
    """Undo `as_batch`."""
    return batch.reshape(batch.shape[1:])
