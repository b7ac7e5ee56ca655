"""The optional dependencies, for messages that say how to install one."""

from __future__ import annotations

REQUIREMENTS = {
    "image": ["pillow>=10"],
    "keras": ["keras>=3.10,<3.17"],
    "onnx": ["onnx>=1.16", "onnxruntime>=1.18"],
    "scipy": ["scipy>=1.13"],
    "xla": ["jax>=0.10,<0.11"],
}


def install_advice(extra: str) -> str:
    """A sentence with the commands. They use a path, since headrace is in no package index."""
    packages = " ".join(f"'{requirement}'" for requirement in REQUIREMENTS[extra])
    return f"Run `pip install {packages}`, or `pip install '.[{extra}]'` in headrace's checkout."
