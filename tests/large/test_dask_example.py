"""The Dask example at its full size, twice the workers' memory."""

from tests.dask_adapter.test_cluster import run_example


def test_no_worker_runs_out_of_memory():
    result = run_example()
    assert result.returncode == 0, result.stderr
    assert "1.56 GiB in all" in result.stdout
    assert "3.13 GiB" in result.stdout
    assert "Restarting" not in result.stderr
