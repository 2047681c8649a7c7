from types import SimpleNamespace

import pytest

from metareason.runtime import sending


@pytest.fixture
def waits(monkeypatch):
    """The pauses between retries, which take no time."""
    waited = []
    monkeypatch.setattr(sending, "time", SimpleNamespace(sleep=waited.append))
    return waited


@pytest.fixture
def hosted(monkeypatch):
    """Builds a hosted model whose provider is a loopback server."""
    import metareason as mr

    def build(name, server, **settings):
        monkeypatch.setenv(f"{name.partition('/')[0].upper()}_API_BASE", server.url)
        return mr.lm(name, api_key="made-up-key", **{"cache": False, **settings})

    return build
