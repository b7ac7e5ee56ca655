"""The jobs of a cluster, and the address of each of their tasks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

__all__ = ["ClusterSpec"]


def _text(value: Any, role: str) -> str:
    if not isinstance(value, (str, bytes)):
        raise TypeError(f"A {role} must be a string, got {value!r}.")
    return value.decode() if isinstance(value, bytes) else value


def _tasks(job: Any, tasks: Any) -> dict[int, str]:
    if not isinstance(tasks, (list, tuple, Mapping)):
        raise TypeError(
            f"The tasks of job {job!r} must be a list of addresses, or a dictionary from indices "
            f"to addresses, got {tasks!r}."
        )
    pairs = tasks.items() if isinstance(tasks, Mapping) else enumerate(tasks)
    return dict(sorted((int(index), _text(address, "task's address")) for index, address in pairs))


class ClusterSpec:
    """Maps job names to addresses: a list, or a dictionary where some indices are left out."""

    def __init__(self, cluster: Any) -> None:
        if isinstance(cluster, ClusterSpec):
            cluster = cluster._jobs
        elif type(cluster).__name__ == "ClusterDef":
            cluster = {job.name: dict(job.tasks) for job in cluster.job}
        elif not isinstance(cluster, Mapping):
            raise TypeError(
                "`cluster` must be a dictionary from job names to lists of addresses, a "
                f"ClusterSpec or a ClusterDef, got {cluster!r}."
            )
        self._jobs: dict[str, dict[int, str]] = {
            _text(job, "job's name"): _tasks(job, tasks) for job, tasks in cluster.items()
        }

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def __eq__(self, other: object) -> bool:
        if type(other).__name__ == "ClusterDef":
            other = ClusterSpec(other)
        return isinstance(other, ClusterSpec) and self._jobs == other._jobs

    def __repr__(self) -> str:
        return f"ClusterSpec({dict(sorted(self.as_dict().items()))})"

    def _job(self, job_name: str) -> dict[int, str]:
        if job_name not in self._jobs:
            raise ValueError(f"No such job in cluster: {job_name!r}. It has {self.jobs}.")
        return self._jobs[job_name]

    @property
    def jobs(self) -> list[str]:
        """The names of the jobs."""
        return list(self._jobs)

    def as_dict(self) -> dict[str, Any]:
        """Each job's addresses: a list, or a dictionary if its indices have gaps."""
        return {
            job: list(tasks.values()) if tasks and max(tasks) + 1 == len(tasks) else dict(tasks)
            for job, tasks in self._jobs.items()
        }

    def as_cluster_def(self) -> Any:
        """The cluster as a `tf.train.ClusterDef`."""
        from headrace._engine.formats import protos

        jobs = sorted(self._jobs.items())
        return protos.ClusterDef(job=[protos.JobDef(name=job, tasks=tasks) for job, tasks in jobs])

    def num_tasks(self, job_name: str) -> int:
        """How many tasks a job has."""
        return len(self._job(job_name))

    def task_indices(self, job_name: str) -> list[int]:
        """The indices of a job's tasks, in order."""
        return list(self._job(job_name))

    def task_address(self, job_name: str, task_index: int) -> str:
        """The address of one task."""
        if task_index not in self._job(job_name):
            raise ValueError(f"No task with index {task_index!r} in job {job_name!r}.")
        return self._jobs[job_name][task_index]

    def job_tasks(self, job_name: str) -> list[str | None]:
        """A job's addresses by index, with None for each gap."""
        tasks = self._job(job_name)
        return [tasks.get(index) for index in range(max(tasks, default=-1) + 1)]
