"""The strategy whose replicas live in several processes."""

from __future__ import annotations

from typing import Any

from headrace.distribute._strategies import MirroredStrategy


class MultiWorkerMirroredStrategy(MirroredStrategy):
    """Mirrors variables on all the workers that TF_CONFIG lists."""

    def __init__(self, cluster_resolver: Any = None, communication_options: Any = None) -> None:
        raise NotImplementedError("MultiWorkerMirroredStrategy is not supported yet.")
