import pytest

from dsh_host.schema import rust


@pytest.fixture(params=["fastjsonschema", "jsonschema-rs"])
def backend(request, monkeypatch):
    """Runs a test without the `fast` extra, and with it."""
    if request.param == "fastjsonschema":
        monkeypatch.setattr(rust, "_library", lambda: None)
    else:
        pytest.importorskip("jsonschema_rs")
