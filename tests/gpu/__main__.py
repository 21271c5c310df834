"""Run the tests on a real GPU: ``python -m tests.gpu [pytest options]``. With none, fail."""

import sys
from pathlib import Path

import pytest

from tests.cuda.runtime import why_no_gpu

TESTS = Path(__file__).parents[1]
PARTS = ("autograd", "operators", "cuda", "gpu", "large/test_far_end.py")


def main():
    if reason := why_no_gpu():
        sys.exit(f"These tests need an NVIDIA GPU and CuPy, and found none that works.\n{reason}")
    paths = [str(TESTS / part) for part in PARTS]
    # A GPU compiles what it runs, so compiling for other architectures would only take time.
    options = ["-m", "not cpu", f"--ignore={TESTS / 'cuda' / 'test_nvrtc.py'}"]
    sys.exit(pytest.main([*paths, *options, *sys.argv[1:]]))


if __name__ == "__main__":
    main()
