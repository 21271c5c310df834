"""The benchmark's networks and layers are what they are called, and give the peers' results."""

from dataclasses import replace
from unittest import mock

import numpy as np
import onnx
import pytest
import torch
import torchvision
from onnx.reference import ReferenceEvaluator

from benchmarks import fourier
from benchmarks.contenders import OURS, PYTORCH, onnx_models
from benchmarks.contenders.images import OpenCv, SciPy
from benchmarks.contenders.ours import Cupyops, Float64Reference
from benchmarks.contenders.pytorch import ChannelsLast, PyTorch, Tf32, Tf32ChannelsLast
from benchmarks.digest import digest, disagreement, network_disagreement
from benchmarks.tolerances import fault
from benchmarks.workloads import LAYOUTS, load
from benchmarks.workloads.operands import operands
from cupyops import get_num_threads

NETWORKS = {workload.name: workload for workload in load("networks")}
FROM_TORCHVISION = {w.op: w for w in NETWORKS.values() if w.op not in ("unet", "critic")}
BETWEEN_LAYERS = [w for w in load("families") if w.family in ("activation", "normalization")]
DETECTION = {w.op: w for w in load("core", "families") if w.is_detection and len(w.input) == 4}
RESAMPLING = {
    workload.name: workload
    for workload in load("families", "cliffs", "tiny")
    if workload.family in ("grid_sample", "affine_grid", "deform_attention", "interpolate", "pad")
}
SCIENTIFIC = {workload.name: workload for workload in load("scientific")}
# These have every kind of layer in every mode, and few weights.
SMALL_NETWORKS = [
    *("resnet18", "mobilenet", "efficientnet", "odd-unet2d", "odd-unet3d"),
    *("resnet18-train", "unet3d-train", "critic2d-penalty", "critic3d-penalty"),
]


@pytest.fixture
def ours():
    return Cupyops(gpu=False, threads=get_num_threads())


@pytest.fixture(autouse=True)
def _pytorch_keeps_its_settings():
    with torch.backends.cudnn.flags(enabled=True):
        yield


def digests(contender, workload, mode):
    return [digest(contender.to_numpy(result)) for result in contender.prepare(workload, mode)()]


@pytest.mark.parametrize("name", FROM_TORCHVISION)
def test_a_network_has_torchvisions_layers(name):
    workload, expected = FROM_TORCHVISION[name], []

    def record(module, inputs, y):
        expected.append((tuple(module.weight.shape), tuple(y.shape)))

    with torch.device("meta"):
        model = torchvision.models.get_model(name).eval()
        for module in model.modules():
            if isinstance(module, torch.nn.Conv2d | torch.nn.Conv3d | torch.nn.Linear):
                module.register_forward_hook(record)
        model(torch.empty(workload.input))

    products = [layer for layer in workload.network().layers if layer.is_product]
    assert sorted((p.parameters["weight"].shape, p.shape) for p in products) == sorted(expected)


@pytest.mark.parametrize("name", SMALL_NETWORKS)
def test_a_network_gives_pytorchs_results(ours, name):
    workload = NETWORKS[name].shrunk()
    (mode,) = workload.modes
    expected = digests(ChannelsLast(False, torch.get_num_threads()), workload, mode)
    assert network_disagreement(digests(ours, workload, mode), expected, 1e-4) is None


@pytest.mark.parametrize("workload", BETWEEN_LAYERS, ids=lambda workload: workload.name)
def test_a_norm_or_an_activation_gives_pytorchs_results(ours, workload):
    small = workload.shrunk()
    expected = digests(PyTorch(False, torch.get_num_threads()), small, "train")
    assert disagreement(digests(ours, small, "train"), expected, 1e-4) is None


@pytest.mark.parametrize("op", DETECTION)
def test_torchvision_has_our_bins_and_positions_in_float16(op):
    layer = DETECTION[op]
    # The map keeps its size, since float16 is coarsest far from the origin.
    channels = layer.input[1] if op.startswith("ps_") else 4
    weight = layer.weight and (channels, channels, *layer.weight[2:])
    shape, boxes = (1, channels, *layer.size), min(layer.boxes, 20)
    half = replace(layer, input=shape, weight=weight, boxes=boxes, dtype="float16")
    expected = digests(Float64Reference(False, get_num_threads()), half, "train")
    results = digests(PyTorch(False, torch.get_num_threads()), half, "train")
    assert fault(PYTORCH, half, results, expected, gpu=True) is None


@pytest.mark.parametrize("peer", [PyTorch, Tf32, ChannelsLast, Tf32ChannelsLast])
def test_only_the_tf32_peers_use_tf32_and_only_in_cudnn(peer):
    peer(False, torch.get_num_threads())
    assert torch.backends.cudnn.allow_tf32 == (peer in (Tf32, Tf32ChannelsLast))
    assert not torch.backends.cuda.matmul.allow_tf32


def test_pytorchs_graph_is_captured_with_calls_that_it_has(ours):
    workload = replace(NETWORKS["odd-unet2d"].shrunk(), graph=True)
    peer = PyTorch(False, torch.get_num_threads())
    names = ("CUDAGraph", "Stream", "graph", "stream", "synchronize")
    with mock.patch.multiple(
        torch.cuda, autospec=True, **dict.fromkeys(names, mock.DEFAULT)
    ) as cuda:
        cuda["stream"].return_value = mock.MagicMock()
        results = digests(peer, workload, "forward")
    cuda["CUDAGraph"].return_value.replay.assert_called_once_with()
    expected = digests(ours, replace(workload, graph=False), "forward")
    assert fault(PYTORCH, workload, results, expected, gpu=False) is None


@pytest.mark.parametrize("name", ["resnet18", "mobilenet", "efficientnet", "odd-unet2d"])
def test_activations_neither_vanish_nor_blow_up(name):
    workload, peer, sizes = NETWORKS[name], PyTorch(False, torch.get_num_threads()), []
    network = workload.network()

    def measured(layer, arrays):
        call = peer.bind(layer, {key: torch.tensor(array) for key, array in arrays.items()})
        return lambda *inputs: sizes.append((y := call(*inputs)).square().mean().sqrt()) or y

    run = network.chain([measured(*drawn) for drawn in network.draw()])
    run(torch.tensor(operands(workload)["input"]))
    assert 0.1 < np.min(sizes) < np.max(sizes) < 20


@pytest.mark.parametrize("name", ["efficientnet", "odd-unet2d"])
def test_the_onnx_model_is_valid_and_has_the_networks_shape(name):
    workload = NETWORKS[name]
    model = onnx.load_from_string(onnx_models.build(workload).serialize())
    (output,) = onnx.shape_inference.infer_shapes(model, True, strict_mode=True).graph.output
    shape = tuple(axis.dim_value for axis in output.type.tensor_type.shape.dim)
    assert shape == workload.network().layers[-1].shape


@pytest.mark.parametrize("name", RESAMPLING)
def test_in_resampling_pytorch_and_we_have_the_results_of_float64(name):
    small = RESAMPLING[name].shrunk()
    for mode in small.modes if small.dtype == "float32" else ["train"]:
        expected = digests(Float64Reference(False, get_num_threads()), small, mode)
        ours = digests(Cupyops(False, get_num_threads()), small, mode)
        theirs = digests(PyTorch(False, torch.get_num_threads()), small, mode)
        assert fault(OURS, small, ours, expected, gpu=False) is None, mode
        assert fault(PYTORCH, small, theirs, expected, gpu=False) is None, mode


@pytest.mark.parametrize(
    "name", ["tiny-grid-sample", "tiny-attention", "tiny-interpolate", "tiny-pad"]
)
def test_the_onnx_model_has_our_result(name):
    workload = RESAMPLING[name]
    graph = onnx_models.build(workload)
    (y,) = ReferenceEvaluator(graph.serialize()).run(None, graph.feeds)
    expected = digests(Cupyops(False, get_num_threads()), workload, "forward")
    assert fault("onnxruntime", workload, [digest(y)], expected, gpu=False) is None


@pytest.mark.parametrize("name", SCIENTIFIC)
def test_the_peers_of_a_scientific_row_have_our_result(ours, name):
    small = SCIENTIFIC[name].shrunk()
    peers = {SciPy: "cubic" not in name, OpenCv: len(small.size) < 3}
    if PYTORCH not in small.without:
        peers[PyTorch] = True
    expected = digests(ours, small, "forward")
    for library, has_it in peers.items():
        peer = library(False, torch.get_num_threads())
        if has_it:
            assert disagreement(digests(peer, small, "forward"), expected, 1e-5) is None, library
        else:
            assert peer.prepare(small, "forward") is None


@pytest.mark.parametrize("layout", LAYOUTS)
def test_pytorch_gets_the_strides_that_we_get(ours, layout):
    workload = replace(RESAMPLING["tiny-interpolate"], layout=layout)
    peer, x = PyTorch(False, torch.get_num_threads()), operands(workload)["input"]
    assert peer.put(x, "input").numpy().strides[1:] == x.strides[1:]
    expected = digests(peer, workload, "forward")
    assert disagreement(digests(ours, workload, "forward"), expected, 1e-5) is None


def test_the_break_even_is_the_first_kernel_that_loses(monkeypatch):
    def seconds(convolve, x, kernel):
        assert np.squeeze(convolve(x, kernel)).shape == x.shape
        return kernel.size if convolve is fourier.ours else 200

    monkeypatch.setattr(fourier, "_seconds", seconds)
    assert [row[2] for row in fourier.break_evens((20, 30), 1)] == ["15×15"] * 3


def test_a_channels_last_peer_keeps_its_grid_c_ordered():
    peer, arrays = (
        ChannelsLast(False, torch.get_num_threads()),
        operands(RESAMPLING["tiny-grid-sample"]),
    )
    assert [peer.put(a, name).is_contiguous() for name, a in arrays.items()] == [False, True]


def assert_scattered_round(pixels, centres):
    offsets = pixels - centres
    assert np.abs(offsets.reshape(-1, pixels.shape[-1]).mean(axis=0)).max() < 0.05
    assert offsets.std() == pytest.approx(2, abs=0.05)
    assert np.abs(pixels - pixels.round()).min() > 4e-4


def test_a_grid_lies_round_the_identity_and_off_whole_pixels():
    grid = operands(RESAMPLING["warp-features"])["grid"].astype(float)
    assert_scattered_round(((grid + 1) * (128, 96) - 1) / 2, np.mgrid[:128, :96].T)


def test_an_encoders_points_lie_round_their_own_pixel():
    locations = operands(RESAMPLING["attention-encoder"])["sampling_locations"].astype(float)
    second = locations[0, 48 * 80 :, :, 1][: 24 * 40] * (40, 24) - 0.5
    assert_scattered_round(second, np.mgrid[:40, :24].T.reshape(-1, 1, 1, 2))
