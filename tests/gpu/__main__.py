"""Run the tests on a real GPU: ``python -m tests.gpu [pytest options]``. With none, fail."""

import sys
from pathlib import Path

import pytest

from tests.cuda.runtime import why_no_gpu

TESTS = Path(__file__).parents[1]


def main():
    if reason := why_no_gpu():
        sys.exit(f"These tests need an NVIDIA GPU and CuPy, and found none that works.\n{reason}")
    folders = [str(TESTS / name) for name in ("autograd", "operators", "cuda", "gpu", "large")]
    # A GPU compiles what it runs, so compiling for other architectures would only take time.
    options = ["-m", "not cpu", f"--ignore={TESTS / 'cuda' / 'test_nvrtc.py'}"]
    sys.exit(pytest.main([*folders, *options, *sys.argv[1:]]))


if __name__ == "__main__":
    main()
