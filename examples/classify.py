"""Name what a photograph shows, with a pretrained ResNet that runs on cupyops alone.

The first run downloads timm's weights and the ImageNet class names from Hugging Face.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
import resnet
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps

import cupyops

# How the weights were validated: the middle 95%, at 224 pixels, normalised per channel.
SIDE = 224
CROP_FRACTION = 0.95
MEAN = np.float32([0.485, 0.456, 0.406])
DEVIATION = np.float32([0.229, 0.224, 0.225])


def read_photo(path: Path) -> Image.Image:
    """Read an image upright and in RGB, with anything transparent laid on white."""
    with Image.open(path) as stored:
        image = ImageOps.exif_transpose(stored)
    if image.mode.startswith("I;16"):  # Pillow's conversion would clip these at 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def preprocess(photo: Image.Image) -> np.ndarray:
    """Make the network's (1, 3, 224, 224) input from the middle of a photograph."""
    bleed = (1 - CROP_FRACTION) / 2
    square = ImageOps.fit(photo, (SIDE, SIDE), Image.Resampling.BICUBIC, bleed)
    return ((np.asarray(square, np.float32) / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None]


def class_names() -> dict[str, str]:
    """Fetch the ImageNet names, which timm's files lack, from another model's configuration."""
    try:
        config = Path(hf_hub_download("microsoft/resnet-50", "config.json"))
    except OSError as error:
        print(f"showing class numbers, as their names cannot be had: {error}", file=sys.stderr)
        return {}
    return json.loads(config.read_bytes())["id2label"]


def main() -> None:
    """Print the five likeliest classes."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--model", choices=("resnet18", "resnet50"), default="resnet18")
    args = parser.parse_args()
    try:
        photo = read_photo(args.photo)
    except (OSError, Image.DecompressionBombError) as error:
        sys.exit(f"cannot read {args.photo} as an image: {getattr(error, 'strerror', 0) or error}")
    try:
        network = resnet.from_state(resnet.pretrained_state(args.model))
    except OSError as error:
        sys.exit(f"cannot fetch the weights of {args.model} from Hugging Face: {error}")

    (probabilities,) = cupyops.softmax(network(preprocess(photo)))
    names = class_names()
    for index in np.argsort(-probabilities)[:5]:
        print(f"{probabilities[index]:6.1%}  {names.get(str(index), f'class {index}')}")


if __name__ == "__main__":
    main()
