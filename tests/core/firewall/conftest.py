import pytest

from unhang.core.firewall import journal


@pytest.fixture(autouse=True)
def private_journal(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "folder", lambda name=journal.MADE: tmp_path / name)
