"""Time a whole Deformable DETR from transformers on the CPU, with its own attention and with ours.

The model has the published sizes and random weights. Forward is inference; train is forward, the
detection loss and every parameter's gradient. Results are checked first; then the two models take
turns in one process, and each keeps its best time.
"""

import argparse
import copy
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

import cupyops
from benchmarks.devices import device_name, median_seconds
from benchmarks.digest import digest, network_disagreement
from benchmarks.options import count
from benchmarks.report import Table, factor, figure, fill_regions, milliseconds
from benchmarks.worker import peak_during
from cupyops.torch import MultiScaleDeformableAttention

TINY_BACKBONE = {"embedding_size": 8, "hidden_sizes": [8, 16, 16, 32], "depths": [1, 1, 1, 1]}
TINY = {
    "d_model": 64,
    "num_queries": 12,
    "two_stage_num_proposals": 12,
    "encoder_layers": 2,
    "decoder_layers": 2,
    "encoder_ffn_dim": 32,
    "decoder_ffn_dim": 32,
}
TINY_SIZE = 72, 104


def detector(*, tiny: bool, **options: Any) -> torch.nn.Module:
    """Make a Deformable DETR on a ResNet-50, or a tiny one. The options go to its configuration."""
    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(
        out_features=["stage2", "stage3", "stage4"], **(TINY_BACKBONE if tiny else {})
    )
    config = transformers.DeformableDetrConfig(
        backbone_config=backbone, num_labels=91, **(TINY if tiny else {}) | options
    )
    return scatter_samples(transformers.DeformableDetrForObjectDetection(config))


def scatter_samples(model: torch.nn.Module) -> torch.nn.Module:
    """Draw the matrices that a new model has as zeros, so that each query samples in its own way.

    With zeros all points weigh the same, and lie on whole pixels, where the gradient jumps.
    """
    for parameter in model.parameters():
        if parameter.ndim == 2 and not parameter.any():
            torch.nn.init.normal_(parameter, std=parameter.shape[1] ** -0.5)
    return model


def with_our_attention(model: torch.nn.Module) -> torch.nn.Module:
    """Copy a model, and replace the copy's attention."""
    model = copy.deepcopy(model)
    MultiScaleDeformableAttention.replace_in(model)
    return model


def batch(images: int, size: Sequence[int], dtype: torch.dtype = torch.float32) -> dict[str, Any]:
    """Draw images with seven objects each. All but the first are smaller, and padded."""
    torch.manual_seed(1)
    mask = torch.ones(images, *size, dtype=torch.long)
    mask[1:, size[0] * 3 // 4 :] = mask[1:, :, size[1] * 2 // 3 :] = 0
    labels = [
        {"class_labels": torch.randint(91, (7,)), "boxes": 0.2 + 0.4 * torch.rand(7, 4).to(dtype)}
        for _ in range(images)
    ]
    pixels = torch.randn(images, 3, *size) * mask[:, None]
    return {"pixel_values": pixels.to(dtype), "pixel_mask": mask, "labels": labels}


def forward(model: torch.nn.Module, inputs: dict[str, Any]) -> list[torch.Tensor]:
    """Give each query's logits and box, side by side."""
    with torch.inference_mode():
        output = model.eval()(inputs["pixel_values"], inputs["pixel_mask"])
    return [torch.cat([output.logits, output.pred_boxes], -1)]


def train(model: torch.nn.Module, inputs: dict[str, Any]) -> list[torch.Tensor]:
    """Give the same, and then the loss's gradients."""
    torch.manual_seed(2)  # for dropout
    output = model.train()(**inputs)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    gradients = torch.autograd.grad(output.loss, parameters, materialize_grads=True)
    return [torch.cat([output.logits, output.pred_boxes], -1).detach(), *gradients]


MODES = {"forward": forward, "train": train}


def compare(theirs: Callable[[], Any], ours: Callable[[], Any], rounds: int) -> list[str]:
    """Check one step against the other, and give their times, the speed-up and their memory."""
    steps = theirs, ours
    expected, results = ([digest(tensor.numpy()) for tensor in step()] for step in steps)
    if fault := network_disagreement(results, expected, 1e-4):
        sys.exit(f"cupyops gave a wrong result: {fault}")
    turns = [[median_seconds(step, gpu=False, budget=0) for step in steps] for _ in range(rounds)]
    before, after = map(min, zip(*turns, strict=True))
    peaks = [figure(peak_during(step), 1e-6) for step in steps]
    return [milliseconds(before), milliseconds(after), factor(before / after), *peaks]


def main(argv: Sequence[str] | None = None) -> None:
    """Print the table."""
    parser = argparse.ArgumentParser("python -m benchmarks.deformable_detr", description=__doc__)
    add = parser.add_argument
    add("--modes", nargs="+", choices=MODES, default=list(MODES), help="default: both")
    add("--images", type=count, default=1, help="in a batch (default: %(default)s)")
    add("--size", type=count, nargs=2, default=(800, 1066), help="H and W (default: 800 1066)")
    add("--threads", type=count, default=cupyops.get_num_threads(), help="default: %(default)s")
    add("--rounds", type=count, default=3, help="turns for each model (default: %(default)s)")
    add("--shrink", action="store_true", help="use tiny sizes, to try the benchmark itself")
    add("--write", type=Path, metavar="PAGE", help="also fill a page's deformable-detr region")
    args = parser.parse_args(argv)
    torch.set_num_threads(args.threads)
    cupyops.set_num_threads(args.threads)

    theirs = detector(tiny=args.shrink)
    models = theirs, with_our_attention(theirs)
    inputs = batch(args.images, TINY_SIZE if args.shrink else args.size)
    rows = [
        [mode, *compare(*(partial(MODES[mode], model, inputs) for model in models), args.rounds)]
        for mode in args.modes
    ]
    title = (
        f"Deformable DETR on {tuple(inputs['pixel_values'].shape)}, with {args.threads} threads of "
        f"{device_name(gpu=False)}, PyTorch {torch.__version__} and transformers "
        f"{transformers.__version__}"
    )
    header = ["Mode", "Before, ms", "After, ms", "Speed-up", "Peak MB before", "Peak MB after"]
    table = Table("deformable-detr", title, header, rows)
    print(table.markdown())
    if args.write:
        fill_regions(args.write, [table], append=True)


if __name__ == "__main__":
    main()
