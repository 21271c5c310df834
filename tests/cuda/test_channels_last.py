"""Each kernel reads and writes channels-last arrays in place, in any mixture with C order."""

import itertools
from collections import Counter
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest

import cupyops
from cupyops.autograd.primitive import Primitive
from tests.cuda.host.runner import shuffled
from tests.cuda.rehearsal import Rehearsal, assert_agree
from tests.cuda.spying import cupy_routines, launches, replanned
from tests.families import gathered
from tests.operators.layouts import channels_last, contiguous

CALLS = dict(gathered("cuda_cases", "channels_last"))
KERNELS_WITH_WEIGHT_GRADIENTS = ("conv_weight_grad", "deform_conv_grads")
NOT_MAPS = ("weight", "positions", "weights")


class Step(NamedTuple):
    """One run of a back end's kernel, with its operands and results on the host."""

    primitive: Primitive
    operands: list
    results: list

    @property
    def arrays(self):
        return [*self.operands, *self.results]

    @property
    def maps(self):
        """The positions in `arrays` of those that are shaped (N, C, *spatial)."""
        names = [*self.primitive.operands, *["result"] * len(self.results)]
        if self.primitive.kernel in KERNELS_WITH_WEIGHT_GRADIENTS:
            names[-1] = "weight"
        if self.primitive.kernel == "sample_grads":
            names[-2:] = "positions", "weights"
        pairs = enumerate(zip(names, self.arrays, strict=True))
        return [i for i, (name, array) in pairs if name not in NOT_MAPS and np.ndim(array) > 2]

    def lay_out(self, gpu, last):
        """Give the operands, and blank results, with the channels last at some positions."""
        operands = [
            None if array is None else (channels_last if i in last else contiguous)(gpu, array)
            for i, array in enumerate(self.operands)
        ]
        results = [
            None if array is None else blank(gpu, array, i in last)
            for i, array in enumerate(self.results, len(operands))
        ]
        return operands, results

    def run(self, operands, results):
        kernel = getattr(cupyops.cuda, self.primitive.kernel)
        kernel(*operands, self.primitive.options, *results)

    def outcome(self, gpu, last):
        operands, results = self.lay_out(gpu, last)
        self.run(operands, results)
        return {i: gpu.get(result) for i, result in enumerate(results) if result is not None}


def blank(gpu, like, last):
    if not last:
        return gpu.xp.empty(like.shape, like.dtype)
    return gpu.xp.moveaxis(gpu.xp.empty(np.moveaxis(like, 1, -1).shape, like.dtype), -1, 1)


def steps_of(call, gpu):
    """Give a step for each kernel of the call's family that it and two derivatives need."""
    steps, launch = {}, Primitive.launch

    def record(primitive, operands, results):
        launch(primitive, operands, results)
        if type(primitive).__module__.split(".")[2] in (call.family, "selection"):
            arrays = ([a if a is None else a.get() for a in part] for part in (operands, results))
            steps.setdefault(primitive.kernel, Step(primitive, *arrays))

    with mock.patch.object(Primitive, "launch", record):
        Rehearsal(call, gpu, order=2 if call.family != "deformable" else 1)
    assert steps
    return steps.values()


def mixtures(step):
    """Put the channels last in all the arrays, in each alone, and in all but each."""
    parts = [[i] for i in step.maps]
    if step.primitive.kernel.endswith("_argmax"):  # Indices are laid out as their values are.
        parts[-2:] = [step.maps[-2:]]
    sizes = sorted({1, len(parts) - 1, len(parts)} - {0})
    chosen = (some for size in sizes for some in itertools.combinations(parts, size))
    return [[i for part in some for i in part] for some in chosen]


@pytest.mark.parametrize("name", CALLS)
def test_every_mixture_of_layouts_agrees_with_c_order(name, gpu):
    for step in steps_of(CALLS[name].astype(np.float32), gpu):
        expected = step.outcome(gpu, ())
        for last in mixtures(step):
            assert_agree(step.outcome(gpu, last), expected)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    ("dtype", "limits"),
    [("float16", {"MAX_GRID": (2, 2, 2)}), ("float64", {"MAX_NARROW_INDEX": -1})],
    ids=["float16 in a small grid", "float64 with 64-bit indices"],
)
def test_other_dtypes_and_limits(name, dtype, limits, gpu, launch):
    for step in steps_of(CALLS[name].astype(dtype), gpu):
        with replanned(launch, **limits):
            actual = step.outcome(gpu, step.maps)
        assert_agree(actual, step.outcome(gpu, ()))


@pytest.mark.parametrize("name", ["max", "max tiles", "roi_pool"])
def test_indices_in_another_layout_than_their_values(name, gpu):
    steps = steps_of(CALLS[name].astype(np.float32), gpu)
    (step,) = (step for step in steps if step.primitive.kernel.endswith("_argmax"))
    for result in step.maps[-2:]:
        assert_agree(step.outcome(gpu, [result]), step.outcome(gpu, ()))


@pytest.mark.parametrize("name", CALLS)
def test_deterministic_bits_do_not_depend_on_the_order_of_threads(name, gpu):
    with cupyops.using_config("deterministic", True):
        for step in steps_of(CALLS[name], gpu):
            first = step.outcome(gpu, step.maps)
            assert_agree(first, step.outcome(gpu, ()))
            with shuffled(1):
                second = step.outcome(gpu, step.maps)
            assert [a.tobytes() for a in first.values()] == [a.tobytes() for a in second.values()]


@pytest.mark.parametrize("name", CALLS)
def test_no_channels_last_array_is_copied(name, simulated_gpu):
    for step in steps_of(CALLS[name].astype(np.float32), simulated_gpu):
        for last in mixtures(step):
            operands, results = step.lay_out(simulated_gpu, last)
            with cupy_routines() as routines, launches() as launched:
                step.run(operands, results)
            what = f"{step.primitive.kernel}, channels last in {last}"
            sizes = {step.arrays[i].size for i in last}
            assert not [r for r in routines if r.name == "strided copy" and r.size in sizes], what
            if len(last) == len(step.maps):
                read = {step.operands[i].size for i in last if i < len(operands)}
                assert not [r for r in routines if r.name == "copy" and r.size in read], what
                # Only weights and their gradient are transposed, each at most once.
                moved = [each.arguments[0].size for each in launched if each.entry == "transpose"]
                others = [a for i, a in enumerate(step.arrays) if i not in last and np.ndim(a) > 2]
                assert Counter(moved) <= Counter(weights.size for weights in others), what
