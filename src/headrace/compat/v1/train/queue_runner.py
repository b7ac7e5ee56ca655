"""The older home of `QueueRunner`."""

from headrace.compat.v1.train._threads import QueueRunner, add_queue_runner, start_queue_runners

__all__ = ["QueueRunner", "add_queue_runner", "start_queue_runners"]
