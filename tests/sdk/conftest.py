import pytest


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    """Runs write sim.log where they are started."""
    monkeypatch.chdir(tmp_path)
