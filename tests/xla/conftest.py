import pytest

from headrace._engine.backends.xla import devices
from headrace._engine.core.devices import placement


@pytest.fixture(autouse=True)
def _needs_jax():
    pytest.importorskip("jax")


@pytest.fixture
def on_xla(monkeypatch):
    """`jit_compile=True` compiles for the CPU."""
    monkeypatch.setenv("HEADRACE_CPU_BACKEND", "xla")


@pytest.fixture(params=["stand-in", "real"])
def gpu(request, monkeypatch):
    """The name of a GPU: JAX's CPU device in its place, and then a real one if there is one."""
    if request.param == "real" and not devices.count_devices("GPU"):
        pytest.skip("there is no GPU")
    if request.param == "stand-in":
        found = {"GPU": [devices.host_device()], "TPU": []}
        monkeypatch.setattr(devices, "physical_devices", found.get)
    for name, value in {"is_fixed": False, "hidden": set(), "splits": {}}.items():
        monkeypatch.setattr(placement, name, value)
    for name in ("is_active", "is_soft", "wants_xla", "allows_tensor_float_32"):
        monkeypatch.setattr(placement, name, getattr(placement, name))
    devices._by_name.cache_clear()
    yield "/job:localhost/replica:0/task:0/device:GPU:0"
    devices._by_name.cache_clear()
