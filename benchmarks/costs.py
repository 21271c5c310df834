"""Fit the constants in cupyops/cpu/convolution/costs.py to this processor.

`python -m benchmarks.costs` times rival plans on random float32 layers, on one thread. It then
moves each constant from its present value for as long as that makes the choice between them better,
and prints the result. The constants serve every processor, so run it with each CUPYOPS_CPU_ISA. New
values change the method of some shapes, and with it the last bits of their results.
"""

from __future__ import annotations

import argparse
import functools
import math
import statistics
import time
import timeit
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple
from unittest.mock import patch

import numpy as np

import cupyops
from cupyops.core.activations import IDENTITY
from cupyops.core.geometry import sliding_window
from cupyops.cpu.convolution import costs, direct, filterwise, methods, tiling, winograd
from cupyops.cpu.convolution.correlation import Correlation, forward_correlation, transposed
from cupyops.cpu.simd.loops import lanes_of

if TYPE_CHECKING:
    from cupyops.cpu.convolution.plans import Plan

LANES = lanes_of(np.empty(0, np.float32))
EXACT_COSTS = ("COPY", "REDUCE", "PACK", "TRANSPOSE", "FETCH", "LONE_VECTOR")
WINOGRAD_COSTS = ("INPUT_TRANSFORM", "OUTPUT_TRANSFORM", "FILTER_TRANSFORM", "WINOGRAD_MARGIN")
FEWEST_PRODUCTS, MOST_PRODUCTS = 1e6, 5e8  # multiply-adds in a layer
SMALLEST_GAIN = 1e-3  # for which a constant is moved; less is noise


class Contest(NamedTuple):
    """Two plans' times for one layer, and the choice between them by the constants in force."""

    seconds: Sequence[float]
    prefers_second: Callable[[], bool]

    def loss(self) -> float:
        """Say how much slower the chosen plan is than the faster one."""
        return self.seconds[self.prefers_second()] / min(self.seconds) - 1


def random_layers(rng: np.random.Generator, for_winograd: bool) -> Iterator[Correlation]:
    """Give forward correlations without end, with sizes that are even on a logarithmic scale."""

    def between(low: int, high: int) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    while True:
        rank = int(rng.choice([2, 2, 2, 3] if for_winograd else [1, 2, 2, 2, 3]))
        drawn = [int(rng.choice(c)) for c in ([1, 1, 3, 3, 5, 7], [1, 1, 2], [1, 1, 1, 2])]
        taps, stride, dilation = (3, 1, 1) if for_winograd else drawn
        size = tuple(between(3, [4000, 128, 32][rank - 1]) for _ in range(rank))
        outputs = tuple(math.ceil(n / stride) for n in size)
        padding = ((taps // 2 * dilation,) * 2,) * rank
        window = sliding_window(
            size, outputs, (taps,) * rank, (stride,) * rank, (dilation,) * rank, padding
        )
        batch, groups = between(1, 16), int(rng.choice([1, 1, 1, 4, 32]))
        channels, filters = between(16 if for_winograd else 2, 512), between(5, 512)
        products = batch * groups * channels * filters * math.prod(outputs) * taps**rank
        if FEWEST_PRODUCTS <= products <= MOST_PRODUCTS:
            yield forward_correlation(window, groups, batch, groups * filters, channels)


def seconds(
    layer: Correlation, plans: Sequence[Plan], for_weight_grad: bool = False
) -> list[float]:
    """Give each plan's best processor time, packing included. They take turns."""
    planes = layer.batch, layer.groups
    x = np.ones((*planes, layer.channels, *(axis.size for axis in layer.axes)), np.float32)
    y = np.ones((*planes, layer.filters, *(axis.target_size for axis in layer.axes)), np.float32)
    w = np.ones((layer.groups * layer.filters, layer.channels, layer.kernel_size), np.float32)

    def once(plan: Plan) -> None:
        if for_weight_grad:
            plan.weight_grad(x, y, w)
        else:
            plan.run(x, plan.pack(w), None, None, IDENTITY, y)

    timers = [timeit.Timer(functools.partial(once, p), timer=time.process_time) for p in plans]
    return np.min([[timer.timeit(1) for timer in timers] for _ in range(5)], axis=0).tolist()


def exact_contest(forward: Correlation, number: int) -> Contest:
    """Set `direct` against `filterwise`, in a convolution or one of its gradients by turns."""
    layer, for_weight_grad = transposed(forward) if number % 3 == 1 else forward, number % 3 == 2
    long = tiling.for_direct(layer, LANES, for_weight_grad)
    compact = tiling.for_filterwise(layer)
    plans = direct.Plan(layer, long, LANES), filterwise.Plan(layer, compact, LANES)

    def prefers_filterwise() -> bool:
        direct_cost = costs.of_direct(layer, long, LANES, for_weight_grad)
        return costs.of_filterwise(layer, compact, LANES) < direct_cost

    return Contest(seconds(layer, plans, for_weight_grad), prefers_filterwise)


def winograd_contest(layer: Correlation) -> Contest:
    """Set the exact plan against Winograd's."""
    exact = methods.exact_plan(layer, LANES, for_weight_grad=False)
    plans = exact, winograd.Plan(layer, LANES, exact)
    return Contest(seconds(layer, plans), functools.partial(costs.winograd_pays, layer))


def mean_loss(contests: Sequence[Contest], constants: Mapping[str, float]) -> float:
    """Say how much slower than the best the choices are, with these constants."""
    with patch.multiple(costs, **constants):
        return statistics.fmean(contest.loss() for contest in contests)


def fit(names: Sequence[str], contests: Sequence[Contest]) -> None:
    """Fit on half of the contests, and print the loss on the other half before and after."""
    training, held_out = contests[::2], contests[1::2]
    best = present = {name: getattr(costs, name) for name in names}
    factors = 0.5, 0.7, 0.9, 1.1, 1.4, 2
    while True:
        moves = ({**best, name: best[name] * factor} for name in names for factor in factors)
        move = min(moves, key=functools.partial(mean_loss, training))
        if mean_loss(training, move) > mean_loss(training, best) - SMALLEST_GAIN:
            break
        best = move
    for label, constants in ("present", present), ("fitted", best):
        values = ", ".join(f"{name} = {value:.3g}" for name, value in constants.items())
        print(f"  {label}, {mean_loss(held_out, constants):.1%} slower than the best: {values}")


def compare_blocks(layers: Sequence[Correlation]) -> None:
    """Print what halving and doubling each of Winograd's blocks does to its time."""
    present = costs.WINOGRAD_BLOCKS
    for name, size in present._asdict().items():
        ratios = []
        for layer in layers:
            exact, plans = methods.exact_plan(layer, LANES, for_weight_grad=False), []
            for other in size, size // 2, size * 2:
                with patch.object(costs, "WINOGRAD_BLOCKS", present._replace(**{name: other})):
                    plans.append(winograd.Plan(layer, LANES, exact))
            now, *others = seconds(layer, plans)
            ratios.append([other / now for other in others])
        halved, doubled = map(statistics.geometric_mean, zip(*ratios, strict=True))
        print(f"  {name} = {size}: halved {halved - 1:+.1%}, doubled {doubled - 1:+.1%}")


def main(arguments: Sequence[str] | None = None) -> None:
    """Print the three fits."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=3000, help="for each choice")
    count, rng = parser.parse_args(arguments).layers, np.random.default_rng(0)
    cupyops.set_num_threads(1)

    print("Direct or filterwise:")
    layers = random_layers(rng, for_winograd=False)
    fit(EXACT_COSTS, [exact_contest(next(layers), number) for number in range(count)])
    print("Exact or Winograd:")
    layers = random_layers(rng, for_winograd=True)
    fit(WINOGRAD_COSTS, [winograd_contest(next(layers)) for _ in range(count)])
    print("Winograd's time with other blocks:")
    paying = filter(costs.winograd_pays, layers)
    compare_blocks([next(paying) for _ in range(math.ceil(count / 10))])


if __name__ == "__main__":
    main()
