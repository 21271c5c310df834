"""Reading what earlier releases stored, through `write.py`."""

import pickle
from pathlib import Path

import pytest

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/variables.pickle"))
PROGRAMS = sorted(Path(__file__).parent.glob("*/program.pt2"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def load(release, name):
    return pickle.loads((release / f"{name}.pickle").read_bytes())


def assert_public_names_load(release, module):
    for name, stored in load(release, "public_names")[module.__name__].items():
        assert pickle.loads(stored) is getattr(module, name), name
