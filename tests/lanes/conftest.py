import pytest

from evojax_lab.lanes import mosaic
from tests.reference import threads


@pytest.fixture(params=["tiles", "arrays", "threads"])
def form(request, monkeypatch):
    """Each form of lanes. That of a GPU's threads runs here as plain XLA."""
    monkeypatch.setattr(mosaic, "launch", threads.launch)
    monkeypatch.setattr(mosaic, "OLDEST_JAX", (0, 10))
    return request.param
