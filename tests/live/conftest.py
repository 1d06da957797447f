import pytest

from tests.live import fakes


@pytest.fixture
def cudnn(monkeypatch):
    monkeypatch.delenv("CUDNN_LOGDEST_DBG", raising=False)
    return fakes.install(monkeypatch.setattr)


@pytest.fixture
def no_gpu():
    if pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a machine without a GPU")
