"""How this build was configured."""

from __future__ import annotations

__all__ = ["get_build_info"]


def get_build_info() -> dict[str, bool]:
    """Which of the GPU libraries that TensorFlow can be built with are built in: none."""
    return {"is_cuda_build": False, "is_rocm_build": False, "is_tensorrt_build": False}
