"""The Dask example at its full size, four times the workers' memory."""

from tests.dask_adapter.test_cluster import run_example


def test_no_worker_runs_out_of_memory():
    result = run_example()
    assert result.returncode == 0, result.stderr
    assert "1.17 GiB in all" in result.stdout
    assert "4.69 GiB" in result.stdout
    assert "Restarting" not in result.stderr
