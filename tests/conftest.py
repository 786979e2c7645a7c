import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# What a download needs to reach the model hub from here. Nothing else of the developer's environment is kept.
KEPT = ("PATH", "PYTEST_", "HF_HUB_", "HF_ENDPOINT", "SSL_CERT_", "TMPDIR", "HTTPS_PROXY", "https_proxy")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Gives every test a scratch home and folder, the zone UTC, and an environment with no keys in it."""
    for name in list(os.environ):
        if not name.startswith(KEPT):
            monkeypatch.delenv(name)
    for name, value in {"HOME": tmp_path, "WAKEFUL_HOME": tmp_path / "home", "TZ": "UTC", "COLUMNS": 200}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "home").mkdir()
    return tmp_path / "home"
