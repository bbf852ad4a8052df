import pytest

from photomask.sdk import session


@pytest.fixture(autouse=True)
def no_simulator_warnings(monkeypatch):
    """Whatever a test here compiles must run without a race, an overrun or any other warning."""
    warnings = []
    monkeypatch.setattr(session, "show_warnings", warnings.extend)
    yield
    assert not warnings
