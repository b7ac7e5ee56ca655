import pytest


@pytest.fixture(autouse=True)
def _quick_compilation(monkeypatch):
    pytest.importorskip("jax")
    from headrace._engine.backends.xla import programs

    options = {"xla_backend_optimization_level": 0, "xla_llvm_disable_expensive_passes": True}
    monkeypatch.setattr(programs, "compiler_options", options)
