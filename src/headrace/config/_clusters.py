"""Connecting to the devices of a cluster."""

from __future__ import annotations

from typing import Any

__all__ = ["experimental_connect_to_cluster"]


def experimental_connect_to_cluster(
    cluster_spec_or_resolver: Any,
    job_name: str = "localhost",
    task_index: int = 0,
    protocol: str | None = None,
    make_master_device_default: bool = True,
    cluster_device_filters: Any = None,
) -> None:
    """Accept a cluster with no other tasks, as a local TPU's is: its devices are already here.

    The other arguments concern remote tasks, which are refused.
    """
    given = cluster_spec_or_resolver
    spec = given.cluster_spec() if hasattr(given, "cluster_spec") else given
    if not hasattr(spec, "as_dict"):
        raise ValueError(f"Expected a ClusterSpec or a ClusterResolver, got {given!r}.")
    if spec.as_dict():
        raise NotImplementedError(
            f"The devices of other tasks ({spec.as_dict()}) cannot be driven from here. Run the "
            "program on each of them, with tf.distribute.MultiWorkerMirroredStrategy."
        )
