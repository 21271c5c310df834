"""`torch.compile` and `torch.export`: whole graphs, with sizes that change."""

import io

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.autograd import forward_ad
from torch.export import Dim
from torch.testing import assert_close

import cupyops
import cupyops.torch as ops
from tests.peers.adapted import VARIANTS, Model, operands, random_like, variants

pytestmark = [pytest.mark.cpu, pytest.mark.filterwarnings("ignore::DeprecationWarning")]
# No other axis has these sizes, so nothing is taken for a batch by coincidence.
BATCHES = 9, 11
IMAGE_SIZES = (13, 19), (29, 11), (47, 83)
UNBATCHED = ("weight", "bias", "running_mean", "running_var")


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def tensors_of(name, batch):
    """Give a variant's tensors, for so many images and some other number of boxes."""
    (call,) = [call for call in variants(batch) if str(call) == name]
    tensors = operands(call.astype(np.float32))
    if call.family == "boxes":
        rows = torch.arange(2 * batch + 1)
        tensors |= {key: x[rows % len(x)] for key, x in tensors.items() if key != "input"}
    return tensors


def batched(call, tensors):
    """Make the call, with `affine_grid`'s size following its batch."""
    options = dict(call.options)
    if call.name == "affine_grid":
        options["size"] = (tensors["theta"].shape[0], *options["size"][1:])
    return getattr(ops, call.name)(**tensors, **options)


def with_gradients(results, inputs):
    ys = [y for y in torch.utils._pytree.tree_leaves(results) if y.requires_grad]
    xs = [x for x in torch.utils._pytree.tree_leaves(inputs) if x.requires_grad]
    gys = [random_like(y, seed) for seed, y in enumerate(ys)]
    return results, torch.autograd.grad(ys, xs, gys) if ys else ()


def assert_same(traced, function, *inputs):
    assert_close(*(with_gradients(f(*inputs), inputs) for f in (traced, function)))


def assert_compiles_once(function, backend, each_inputs, **options):
    counter = CompileCounterWithBackend(backend)
    compiled, counts = torch.compile(function, backend=counter, fullgraph=True, **options), set()
    for inputs in each_inputs:
        assert_same(compiled, function, *inputs)
        counts.add(counter.frame_count)
    assert len(counts) == 1


def test_inductor_compiles_every_operator_once_for_all_batches_and_box_counts():
    def function(tensors):
        return [batched(call, each) for call, each in zip(VARIANTS, tensors, strict=True)]

    def marked(batch):
        tensors = [tensors_of(str(call), batch) for call in VARIANTS]
        for each in tensors:
            for key in each.keys() - UNBATCHED:
                torch._dynamo.mark_dynamic(each[key], 0)
        return (tensors,)

    assert_compiles_once(function, "inductor", map(marked, BATCHES))


def resample(x, w, theta, locations):
    small = ops.max_pool2d(ops.conv2d(x, w, padding=1, padding_mode="reflect"), 2)
    value = torch.cat([level.flatten(2).mT[:, :, None] for level in (x, small)], 1)
    return (
        ops.interpolate(small, x.shape[2:]),
        ops.interpolate(small, x.shape[2:], mode="bicubic"),
        ops.interpolate(x, scale_factor=0.6, mode="bilinear", antialias=True),
        ops.grid_sample(small, ops.affine_grid(theta, x.shape)),
        ops.ms_deform_attn(value, [x.shape[2:], small.shape[2:]], locations, locations[..., 0]),
    )


def images(size):
    shapes = (3, 2, *size), (2, 2, 3, 3), (3, 2, 3), (3, 5, 1, 2, 4, 2)
    return tuple(torch.rand(shape, requires_grad=True) for shape in shapes)


def saved_and_loaded(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    file.seek(0)
    return torch.export.load(file).module()


def test_one_compiled_graph_serves_images_of_any_size():
    assert_compiles_once(resample, "inductor", map(images, IMAGE_SIZES), dynamic=True)


def test_one_exported_program_serves_images_of_any_size():
    shapes = {"inputs": ({2: Dim.DYNAMIC, 3: Dim.DYNAMIC}, None, None, None)}
    program = torch.export.export(Model(resample), images(IMAGE_SIZES[0]), dynamic_shapes=shapes)
    loaded = saved_and_loaded(program)
    for size in IMAGE_SIZES:
        assert_same(loaded, resample, *images(size))


def test_export_takes_named_image_sizes():
    def function(x):
        doubled = ops.interpolate(x, scale_factor=2, mode="bilinear")
        return ops.interpolate(x, (13, 19)), ops.adaptive_max_pool2d(doubled, 3)

    shapes = {"inputs": ({2: Dim("height"), 3: Dim("width")},)}
    program = torch.export.export(
        Model(function), images(IMAGE_SIZES[0])[:1], dynamic_shapes=shapes
    )
    for size in IMAGE_SIZES:
        assert_same(program.module(), function, images(size)[0])


def detect(x, boxes, scores, w):
    """Only values tell how many boxes reach the head."""
    kept = boxes[ops.nms(boxes, scores, 0.3)]
    features = ops.roi_align(x, [kept], 4, aligned=True) + ops.roi_pool(x, [kept], 4)
    features = ops.conv2d(ops.group_norm(features, 1), w, padding=1, activation="relu")
    return ops.interpolate(ops.max_pool2d(features, 2), 3), ops.box_iou(kept, boxes)


def detections(count):
    x, w = (torch.randn(shape, requires_grad=True) for shape in [(1, 2, 9, 9), (2, 2, 3, 3)])
    return x, 3 * torch.rand(count, 4).cumsum(1), torch.rand(count), w


def test_a_detectors_head_follows_suppression_in_the_same_graph():
    assert_compiles_once(detect, "aot_eager", map(detections, (20, 33)), dynamic=True)
    assert_same(torch.compile(detect, backend="eager"), detect, *detections(5))


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_detector_may_be_saved_and_given_any_number_of_boxes(strict):
    rows = {0: Dim("boxes")}
    shapes = {"inputs": (None, rows, rows, None)}
    program = torch.export.export(
        Model(detect), detections(20), None, dynamic_shapes=shapes, strict=strict
    )
    loaded = saved_and_loaded(program)
    for count in 33, 2:
        assert_same(loaded, detect, *detections(count))


@pytest.mark.parametrize("call", VARIANTS, ids=str)
def test_export_with_any_batch_and_box_count(call):
    example, other = (tensors_of(str(call), batch) for batch in BATCHES)
    dims = {size: Dim(f"rows{size}") for size in {len(x) for x in example.values()}}
    shapes = {key: None if key in UNBATCHED else {0: dims[len(x)]} for key, x in example.items()}
    model = Model(lambda tensors: batched(call, tensors))
    # A program that was exported for inference can still be trained.
    constant = {key: x.detach() for key, x in example.items()}
    program = torch.export.export(model, (constant,), dynamic_shapes={"inputs": (shapes,)})
    assert_same(program.module(), model, other)


def test_an_exported_program_has_forward_mode_and_vmap():
    x, w = torch.randn(2, 2, 2, 6, 6), torch.randn(2, 2, 3, 3)
    model = Model(lambda x: ops.max_pool2d(ops.conv2d(x, w, activation="silu"), 2))
    exported = torch.export.export(model, (x[0],)).run_decompositions().module()
    assert_close(*(torch.vmap(torch.func.jacfwd(f))(x) for f in (exported, model)))


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_transforms_inside_a_compiled_function(backend):
    def loss(x, w):
        return ops.max_pool2d(ops.conv2d(x, w), 2).sin().sum()

    def function(x, w):
        per_item = torch.vmap(torch.func.grad(loss, 1), (0, None))(x, w)
        with forward_ad.dual_level():
            tangent = forward_ad.unpack_dual(loss(forward_ad.make_dual(x, x), w)).tangent
        return per_item, torch.func.jvp(loss, (x, w), (x, w)), tangent

    inputs = torch.randn(3, 2, 6, 6), torch.randn(2, 2, 3, 3)
    compiled = torch.compile(function, backend=backend, fullgraph=True)
    assert_close(compiled(*inputs), function(*inputs))


def test_a_compiled_function_follows_its_settings_and_numbers():
    def function(x, boxes, scale):
        return ops.roi_align(x, boxes, 2, scale)

    compiled = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True)
    x, boxes = torch.randn(2, 3, 6, 6), torch.tensor([[1.0, 1, 2, 4, 5], [0, 0, 1, 3, 3]])
    for scale in 0.5, 0.75:
        assert_close(compiled(x, boxes, scale), function(x, boxes, scale))
    with cupyops.using_config("memory_format", "channels_last"):
        assert compiled(x, boxes, 0.5).stride(1) == 1
    assert compiled(x, boxes, 0.5).is_contiguous()
    with cupyops.using_config("check_values", False):
        assert not compiled(x, boxes + 5, 0.5).any()
    with pytest.raises(ValueError, match="roi_align: expected each image index"):
        compiled(x, boxes + 5, 0.5)


@pytest.mark.parametrize("make", [torch.tensor, np.array])
def test_a_size_given_as_an_array_breaks_the_graph_and_is_no_constant(make):
    def function(x, size):
        return ops.adaptive_avg_pool2d(x.sin(), size).cos()

    compiled, x = torch.compile(function, backend="aot_eager"), torch.randn(1, 6, 6)
    for size in (2, 3), (4, 1):
        assert_close(compiled(x, make(size)), function(x, size))
    torch.compiler.reset()
    with pytest.raises(RuntimeError, match="cupyops"):
        torch.compile(function, backend="eager", fullgraph=True)(x, make((2, 3)))


def test_compiled_training_updates_running_statistics_under_autocast():
    def step(x, w, mean, variance):
        with torch.autocast("cpu", torch.bfloat16):
            features = ops.conv1d(torch.nn.functional.conv1d(x, w), w)
            return ops.batch_norm(features, mean, variance, training=True)

    x, w = torch.randn(4, 3, 8), torch.randn(3, 3, 2, requires_grad=True)
    outcomes = []
    for function in step, torch.compile(step, backend="aot_eager", fullgraph=True):
        statistics = torch.zeros(3), torch.ones(3)
        outcomes.append((with_gradients(function(x, w, *statistics), w), statistics))
    assert_close(*outcomes)
    assert statistics[0].all()


def test_a_compiled_padding_follows_its_value():
    compiled = torch.compile(lambda x, n: ops.pad(x, (1, 0), value=n), backend="aot_eager")
    assert [compiled(torch.ones(1), n).tolist() for n in (2, 3, 4)] == [[2, 1], [3, 1], [4, 1]]


def test_compiled_autograd():
    inputs = detections(6)
    expected = torch.autograd.grad(detect(*inputs)[0].sum(), inputs[::3])
    loss = detect(*inputs)[0].sum()
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
        loss.backward()
    assert_close([x.grad for x in inputs[::3]], expected)
