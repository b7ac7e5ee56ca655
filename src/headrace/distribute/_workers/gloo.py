"""Connects the workers through JAX: they meet at its coordinator, and then talk over Gloo.

This uses the parts of `jax.distributed.initialize`, and not that function itself, which lets Gloo
listen on the host name's address, must precede any other use of JAX, and keeps a coordinator whose
loss aborts every worker. Here the coordinator closes as soon as the workers have met.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import socket
import sys
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxlib import _jax, xla_client

from headrace._engine.core import errors

# JAX ends the process when one of its own deadlines passes, so ours must always come first.
_NEVER = 7 * 24 * 3600
_AXIS = "workers"


class Channel:
    """One connection between each two workers. Its calls block, and only one thread makes them."""

    def __init__(self, devices: Sequence[Any], index: int) -> None:
        self._count, self._device = len(devices), devices[index]
        mesh, spec = Mesh(np.array(devices), (_AXIS,)), PartitionSpec(_AXIS)
        self._sharding = NamedSharding(mesh, spec)

        def program(collective: Any) -> Any:
            def body(x: Any) -> Any:
                return collective(x, _AXIS)

            return jax.jit(
                jax.shard_map(body, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
            )

        self._sum, self._gather = program(jax.lax.psum), program(jax.lax.all_gather)

    def _run(self, program: Any, vector: np.ndarray) -> np.ndarray:
        with jax.enable_x64(True):
            whole = jax.make_array_from_single_device_arrays(
                (self._count * len(vector),), self._sharding, [jax.device_put(vector, self._device)]
            )
            return np.asarray(program(whole).addressable_data(0))

    def all_sum(self, vector: np.ndarray) -> np.ndarray:
        """The sum of the workers' vectors."""
        return self._run(self._sum, vector)

    def all_gather(self, vector: np.ndarray) -> np.ndarray:
        """The workers' vectors, as the rows of a matrix."""
        return self._run(self._gather, vector)


def _check_can_listen(host: str, port: int) -> None:
    """JAX would crash on an address that is taken, or that is another machine's."""
    try:
        family, kind, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        with socket.socket(family, kind) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(address)
    except OSError as error:
        shown = f"{host}:{port}" if port else host
        raise errors.UnavailableError.of(
            f"This task cannot listen on {shown}, its own address in the cluster: {error}."
        ) from None


@contextlib.contextmanager
def _no_proxy_for(host: str) -> Iterator[None]:
    """gRPC would reach the coordinator through the web proxy that the environment names."""
    before = os.environ.get("no_grpc_proxy")  # noqa: SIM112
    os.environ.update(no_grpc_proxy=host)
    try:
        yield
    finally:
        os.environ.pop("no_grpc_proxy")
        if before is not None:
            os.environ.update(no_grpc_proxy=before)


@contextlib.contextmanager
def _without_lines(descriptor: int, mark: bytes) -> Iterator[None]:
    """Hold back what is written to a standard stream, and then pass on all but marked lines."""
    with tempfile.TemporaryFile() as held:
        saved = os.dup(descriptor)
        os.dup2(held.fileno(), descriptor)
        try:
            yield
        finally:
            os.dup2(saved, descriptor)
            held.seek(0)
            with open(saved, "wb") as stream:
                stream.writelines(line for line in held if mark not in line)


def connect(addresses: Sequence[tuple[str, int]], index: int, channels: int) -> list[Channel]:
    """Wait for all workers, and open independent channels to them, from this task's address."""
    count, (host, port) = len(addresses), addresses[index]
    chief_host, chief_port = addresses[0]
    meeting = f"[{chief_host}]:{chief_port}" if ":" in chief_host else f"{chief_host}:{chief_port}"
    _check_can_listen(host, port if index == 0 else 0)
    patient: dict[str, Any] = {"heartbeat_timeout": _NEVER, "shutdown_timeout": _NEVER}
    service = None
    if index == 0:
        service = _jax.get_distributed_runtime_service(
            meeting, count, cluster_register_timeout=_NEVER, **patient
        )
    with _no_proxy_for(chief_host):
        coordinator = _jax.get_distributed_runtime_client(
            meeting, index, init_timeout=_NEVER, shutdown_on_destruction=False, **patient
        )
    coordinator.connect()
    client: Any = xla_client.make_cpu_client(
        asynchronous=False,
        distributed_client=coordinator,
        node_id=index,
        num_nodes=count,
        num_devices=channels,
        collectives=_jax.make_gloo_tcp_collectives(coordinator, hostname=host),
    )
    # Destroying the client at exit would wait for a transfer that a lost worker never finishes.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(client))
    devices = sorted(client.devices(), key=lambda device: (device.process_index, device.id))
    opened = [Channel(devices[number::channels], index) for number in range(channels)]
    sys.stdout.flush()
    with _without_lines(1, b"[Gloo]"):
        for channel in opened:  # Gloo connects on first use, for which it needs the coordinator.
            channel.all_gather(np.zeros(1, np.uint8))
    coordinator.shutdown()
    opened[0].all_gather(np.zeros(1, np.uint8))  # All have left the coordinator before it closes.
    if service is not None:
        service.shutdown()
    return opened
