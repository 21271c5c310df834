"""The example's ResNets against torchvision's, with the same pretrained weights."""

import runpy

import numpy as np
import pytest
import skimage.data
import torch
import torchvision
from PIL import Image

from examples import resnet
from tests.cuda.runtime import why_no_gpu
from tests.test_examples import EXAMPLES

CATS = range(281, 286)


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_logits_match_pytorch_on_a_photograph(name, device, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    preprocess = runpy.run_path(str(EXAMPLES / "classify.py"))["preprocess"]
    images = preprocess(Image.fromarray(skimage.data.chelsea()))
    if device.name == "cuda" and why_no_gpu():
        # The host runner checks every access, and would take minutes at the full size.
        images = images.reshape(1, 3, 112, 2, 112, 2).mean((3, 5))[..., 24:88, 24:88].copy()
    state = resnet.pretrained_state(name)
    peer = torchvision.models.get_model(name).eval()
    peer.load_state_dict({key: torch.tensor(value) for key, value in state.items()})
    with torch.inference_mode():
        expected = peer(torch.tensor(images)).numpy()

    network = resnet.from_state({key: device.put(value) for key, value in state.items()})
    logits = device.get(network(device.put(images)))

    np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-3)
    assert logits.argmax() in CATS
