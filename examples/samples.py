"""Real images that ship inside scikit-image and nibabel, so that nothing is downloaded."""

from importlib.resources import files

import nibabel
import numpy as np
import skimage.data


def photograph() -> np.ndarray:
    """Give Stefan van der Walt's cat (CC0) as (1, 3, 288, 288) float32, from 0 to 1."""
    pixels = skimage.data.chelsea()[12:, 100:388].transpose(2, 0, 1)
    return np.ascontiguousarray(pixels, np.float32)[None] / 255


def mri_volume() -> np.ndarray:
    """Give two MRI scans of a head as the channels of (1, 2, 24, 96, 96) float32, from 0 to 1."""
    series = nibabel.load(str(files("nibabel") / "tests" / "data" / "example4d.nii.gz"))
    volume = series.get_fdata(dtype=np.float32)[16:112, ::-1].T
    return np.ascontiguousarray(volume / volume.max())[None]
