"""Primitive: the one declaration of a kernel, which is also its node in a graph."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeAlias, TypeVar

from numpy import ndarray

from cupyops.autograd.node import FunctionNode, Gradients, call_all
from cupyops.autograd.shapes import cast, widened
from cupyops.autograd.variable import Variable
from cupyops.backends import backend_for
from cupyops.core.arrays import Array, gpu_array_type
from cupyops.core.dtypes import DType
from cupyops.core.foreign import Foreign
from cupyops.core.geometry import Shape
from cupyops.core.layouts import Order
from cupyops.core.roles import Roles
from cupyops.core.settings import config

Options = TypeVar("Options")
Result: TypeAlias = tuple[Shape, DType]
Results: TypeAlias = Sequence[Result]


class Shaped(Protocol):
    """All that a rule for results may read of an operand."""

    @property
    def shape(self) -> Shape:
        """The size of each axis."""

    @property
    def dtype(self) -> DType:
        """The type of an element."""


class Pullback(NamedTuple):
    """All that a derivative rule may use. Its values may be Variables or another library's tensors.

    `wanted` numbers the operands whose gradients are asked for, and `upstream` has one gradient for
    each result. Of the `operands`, those that were not kept have only a shape and a dtype.
    ``apply(primitive, *operands)`` gives a tuple of results.
    """

    wanted: tuple[int, ...]
    upstream: Sequence[Any]
    operands: Sequence[Any]
    kept_results: Sequence[Any]
    apply: Callable[..., tuple[Any, ...]]


class Pushforward(NamedTuple):
    """All that a rule for forward mode may use. It has every operand and every result.

    `tangents` has one for each operand, or None for zero. At least one is not None.
    """

    tangents: Sequence[Any]
    operands: Sequence[Any]
    results: Sequence[Any]
    apply: Callable[..., tuple[Any, ...]]


class ValueCheck(Protocol):
    """A frozen description of what a public function demands of its operands' values."""

    def guard(self, options: Any, operands: Sequence[Array], work: Callable[[], None]) -> None:
        """Do a kernel's work, or raise a ValueError that names a bad value."""


class Primitive(FunctionNode, Generic[Options]):
    """A kernel that every back end has, with frozen `options` such as a geometry.

    A subclass names its `kernel` and the roles of its `operands`, and gives two rules: `results`
    and `derivative`. Its docstring is the kernel's contract, beside those of `Backend`. For
    PyTorch's forward mode it also has a `tangent`, unless it `is_linear`.

    Attributes
    ----------
    result_count : int
        The length of what `results` gives.
    kept_results : tuple of int
        The positions of the results that `derivative` needs.
    adds_terms : bool
        Whether `derivative` adds up several terms. If so, it gets float16 as float32, and its
        gradients are rounded afterwards.
    is_linear : bool
        Whether it is a linear map of its first operand, and the others are constants.
    per_image : tuple of int
        The positions of the operands whose first axis, like each result's, is a batch of images
        that never meet. With these, ``vmap`` makes one call and not one for each item.
    """

    kernel: ClassVar[str]
    operands: ClassVar[Roles]
    result_count: ClassVar[int] = 1
    kept_results: tuple[int, ...] = ()
    adds_terms: ClassVar[bool] = False
    is_linear: ClassVar[bool] = False
    per_image: ClassVar[tuple[int, ...]] = ()
    check: ValueCheck | None = None

    def __init__(self, options: Options) -> None:
        self.options = options

    def checked(self, check: ValueCheck | None) -> Self:
        """Have the values checked when the kernel runs, if the ``check_values`` setting is on."""
        self.check = check
        return self

    def results(self, *operands: Any, **_: Any) -> Sequence[Result | None]:
        """Give each result's shape and dtype, from the operands' alone. None leaves one out."""
        raise NotImplementedError

    def order(self, index: int, shape: Shape, operands: Sequence[Array]) -> Order:
        """Give the order in memory of one result's axes: by default, C order."""
        return None

    def kept_operands(self, wanted: tuple[int, ...]) -> Iterable[int]:
        """Give the positions of the operands that `derivative` needs: by default, the constants."""
        return [i for i, role in enumerate(self.operands.values()) if role.gradient == "ignored"]

    def derivative(self, at: Pullback) -> Sequence[Any]:
        """Give the gradient of each wanted operand, or None for zero, by applying primitives."""
        raise NotImplementedError(f"{self.label} has no derivative")

    def tangent(self, at: Pushforward) -> Sequence[Any]:
        """Give the tangent of each result, or None for zero, by applying primitives."""
        if not self.is_linear:
            raise NotImplementedError(f"cupyops has no forward-mode derivative of {self.label}")
        return at.apply(type(self)(self.options), at.tangents[0], *at.operands[1:])

    def substitutes(self) -> "Sequence[Primitive[Any]]":
        """Give any primitives that must run in this one's place where a derivative is due.

        The first takes its operands, and each other one takes the first result of the one before.
        """
        return ()

    def repeated(self, count: int, *shapes: Any) -> "Primitive[Any] | None":
        """Give the primitive for `count` batches of the `per_image` operands, laid end to end."""
        return self if self.per_image else None

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Allocate the results, and have the kernel fill them."""
        if self._differentiable:
            self._input_indexes = tuple(self.kept_operands(self._differentiable))
            self._output_indexes = self.kept_results
        backend = backend_for(inputs[0])
        results: tuple[Array, ...] = ()
        for result in self.results(*inputs):
            if result is None:
                results += (None,)
            else:
                shape, dtype = result
                order = self.order(len(results), shape, inputs)
                results += (backend.empty(shape, dtype.type, order),)
        self.fill(inputs, results)
        return results

    def fill(self, operands: Sequence[Array], results: Sequence[Array]) -> None:
        """Check the values, and compute results that the caller has allocated."""
        if self.check is not None and config.check_values:
            self.check.guard(self.options, operands, partial(self.launch, operands, results))
        else:
            self.launch(operands, results)

    def launch(self, operands: Sequence[Array], results: Sequence[Array]) -> None:
        """Run the kernel, unless every result is empty."""
        for result in results:
            if result is not None and result.size:
                getattr(backend_for(result), self.kernel)(*operands, self.options, *results)
                break

    def backward(self, targets: tuple[int, ...], gys: tuple[Any, ...]) -> Gradients:
        """Apply the derivative rule to Variables."""
        operands, results = list(self._records), []
        for index, array in self._kept_inputs.items():
            operands[index] = Variable._recall(array, operands[index])
        for index, array in self._kept_outputs.items():
            results.append(self._retained_output(index) if array.dtype.kind == "f" else array)
        if not self.adds_terms:
            return self.derivative(Pullback(targets, gys, operands, results, call_all))
        operands = _widened(operands)
        sums = self.derivative(Pullback(targets, _widened(gys), operands, results, call_all))
        return [
            None if total is None else cast(total, self._records[index].dtype)
            for index, total in zip(targets, sums, strict=True)
        ]

    def _run(self, arrays: tuple[Array, ...]) -> tuple[Array, ...]:
        """Skip the checks for arrays of one plain kind. Results are our own, and need none."""
        kind = type(arrays[0])
        for array in arrays:
            if type(array) is not kind and array is not None:
                return super()._run(arrays)
        if kind is ndarray:
            return self.forward(arrays)
        if isinstance(arrays[0], Foreign):
            return arrays[0].apply(self, arrays)
        if kind is not gpu_array_type():
            return super()._run(arrays)
        with arrays[0].device:  # The back end refuses arrays of any other.
            return self.forward(arrays)


def _widened(values: Sequence[Any]) -> list[Any]:
    return [widened(x) if isinstance(x, Variable) else x for x in values]
