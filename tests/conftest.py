import pytest

from svmopt import registry


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    """What one test registers, the next does not see."""
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))
