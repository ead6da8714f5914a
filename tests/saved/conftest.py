import pytest
from saved_scripts import Saver


@pytest.fixture
def saver(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.delenv("TOOLHAFT_NAMESPACE", raising=False)
    return Saver(tmp_path)
