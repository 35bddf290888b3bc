import pytest
from loopback_cluster import LoopbackCluster


@pytest.fixture(scope="package")
def _two_workers():
    with LoopbackCluster.running(workers=2) as running:
        yield running


@pytest.fixture
def cluster(_two_workers):
    """A scheduler and two workers of two threads each. Those that a test kills are replaced."""
    yield _two_workers
    _two_workers.workers[:] = [worker for worker in _two_workers.workers if worker.poll() is None]
    while len(_two_workers.workers) < 2:
        _two_workers.add_worker()
