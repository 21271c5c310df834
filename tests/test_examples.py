"""The examples, run as a user would run them. Only the ResNet's weights are downloaded."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from PIL import ExifTags, Image

from tests.cuda import nvrtc
from tests.operators.checks import assert_close
from tests.operators.seeded import normal

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture(autouse=True)
def _examples_import_each_other(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)


@pytest.fixture
def run(monkeypatch, capsys):
    def run(script, *args):
        monkeypatch.setattr(sys, "argv", [script, *map(str, args)])
        runpy.run_path(str(EXAMPLES / script), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.fixture
def read_photo():
    return runpy.run_path(str(EXAMPLES / "classify.py"))["read_photo"]


@pytest.fixture
def cat(tmp_path):
    Image.fromarray(skimage.data.chelsea()).save(tmp_path / "cat.jpg")
    return tmp_path / "cat.jpg"


def test_demo_checks_seven_operators_on_both_samples_and_draws_them(run, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)  # other tests may have put the stand-in there
    output = run("demo.py", tmp_path / "demo.png")
    errors = re.findall(r"^(?:photograph|MRI volume) .* ms +(\S+) +(\S+)$", output, re.MULTILINE)
    assert len(errors) == 14
    assert np.array(errors, float).max() < 1e-5
    with Image.open(tmp_path / "demo.png") as picture:
        assert len(picture.getcolors()) > 200


@pytest.mark.parametrize("script", ["demo.py", "register.py", "segment.py"])
def test_a_missing_folder_is_refused_before_the_work_starts(run, script, tmp_path, capsys):
    with pytest.raises(SystemExit):
        run(script, tmp_path / "nowhere" / "picture.png")
    assert "expected a file in a folder that exists" in capsys.readouterr().err


def test_the_custom_kernel_passes_its_checks(device, capsys):
    runpy.run_path(str(EXAMPLES / "custom_kernel.py"))["main"](device.xp)
    assert capsys.readouterr().out.count(f"on {device.xp.__name__}: two derivatives agree") == 2


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("length", [0, 255, 256, 257])
def test_the_custom_kernel_gives_the_right_values_on_a_view(device, dtype, length):
    charbonnier = runpy.run_path(str(EXAMPLES / "custom_kernel.py"))["charbonnier"]
    host = normal(length, 2).astype(dtype)
    y = device.get(charbonnier(device.put(host)[:, 1], 0.5))
    assert y.dtype == dtype
    assert_close(y, np.hypot(host[:, 1].astype(float), 0.5))


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_custom_kernel_compiles_for_a_gpu(gpu, dtype):
    kernel = runpy.run_path(str(EXAMPLES / "custom_kernel.py"))["kernel"](gpu.xp, dtype)
    assert list(nvrtc.compile_source(kernel.code, nvrtc.OPTIMISED)) == ["charbonnier"]


def test_gradient_penalty_lowers_the_loss_and_the_penalty(run):
    output = run("gradient_penalty.py", "--steps", 60)
    first, *_, last = np.array(re.findall(r"loss +(\S+) +penalty (\S+)", output), float)
    assert last[0] < min(first[0], 0) - 1
    assert last[1] < first[1]


def test_segment_beats_thresholds_on_the_held_out_half_and_draws_it(run, tmp_path):
    output = run("segment.py", tmp_path / "segment.png", "--steps", 40)
    scores = np.array(re.findall(r"^\w[\w ]+? +(\d\.\d+) +(\d\.\d+)$", output, re.MULTILINE), float)
    thresholds, network = scores.T
    assert len(network) == 3
    assert network.mean() > max(thresholds.mean(), 0.7)
    with Image.open(tmp_path / "segment.png") as picture:
        assert len(picture.convert("RGB").getcolors(2**16)) > 100


def test_register_recovers_most_of_the_warp_and_draws_it(run, tmp_path):
    output = run("register.py", tmp_path / "register.png", "--steps", 8)
    before, after = map(float, re.findall(r"^(?:before|after) +mean (\S+)", output, re.MULTILINE))
    assert before > 2.5
    assert after < before / 3
    with Image.open(tmp_path / "register.png") as picture:
        assert len(picture.convert("RGB").getcolors(2**16)) > 100


def test_registers_hessian_is_the_derivative_of_its_gradient():
    example, rng = runpy.run_path(str(EXAMPLES / "register.py")), np.random.default_rng(0)
    problem = example["Registration"](*rng.random((2, 1, 1, 8, 18, 18), np.float32))
    # Every position stays inside its cell, at whose sides the curvature jumps.
    direction, jitter = rng.standard_normal((2, np.prod(example["CONTROLS"])))
    point, step = 0.5 + 0.05 * jitter, 0.003
    ahead, behind = (problem.value_and_gradient(point + h * direction)[1] for h in (step, -step))
    product = problem.hessian_times(point, direction)
    assert np.linalg.norm(product - (ahead - behind) / (2 * step)) < 1e-3 * np.linalg.norm(product)


def test_classify_names_a_cat(run, cat):
    lines = run("classify.py", cat).splitlines()
    assert len(lines) == 5
    assert re.fullmatch(r" *\d+\.\d%  .*\bcat", lines[0])


@pytest.mark.parametrize("kind", ["missing", "text", "truncated", "folder"])
def test_classify_says_which_photo_it_cannot_read(run, cat, kind):
    path = cat.with_name(kind)
    if kind == "folder":
        path.mkdir()
    elif kind != "missing":
        path.write_bytes(b"a cat" if kind == "text" else cat.read_bytes()[:2000])
    with pytest.raises(SystemExit, match=f"cannot read {re.escape(str(path))} as an image: .+"):
        run("classify.py", path)


@pytest.mark.parametrize(
    ("mode", "stored", "expected"),
    [
        ("L", 90, (90, 90, 90)),
        ("I;16", 90 * 257, (90, 90, 90)),
        ("RGBA", (10, 20, 30, 255), (10, 20, 30)),
        ("RGBA", (10, 20, 30, 0), (255, 255, 255)),
        ("CMYK", (255, 0, 0, 0), (0, 255, 255)),
    ],
)
def test_classify_reads_any_mode_as_rgb(read_photo, tmp_path, mode, stored, expected):
    Image.new(mode, (3, 2), stored).save(tmp_path / "photo.tif")
    assert read_photo(tmp_path / "photo.tif").getcolors() == [(6, expected)]


def test_classify_turns_a_photo_upright(read_photo, tmp_path):
    upright = skimage.data.chelsea()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # to be turned clockwise
    Image.fromarray(np.rot90(upright)).save(tmp_path / "photo.png", exif=exif)
    np.testing.assert_array_equal(read_photo(tmp_path / "photo.png"), upright)
