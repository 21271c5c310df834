"""Looking inside the CUDA back end."""

import importlib
from contextlib import contextmanager
from unittest import mock

from tests.cuda.kernels import launch_module


def cuda_module(name):
    launch_module()
    return importlib.import_module(f"cupyops.cuda.{name}")


@contextmanager
def launched_entries():
    """Give a list that holds, after the block, the name of each kernel launched in it."""
    launch, entries = launch_module(), []
    with mock.patch.object(launch, "_raw_kernel", wraps=launch._raw_kernel) as raw_kernel:
        yield entries
    entries.extend(launched.args[1] for launched in raw_kernel.call_args_list)
