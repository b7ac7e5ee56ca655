"""Evaluating a checkpoint in a loop, as TF-Slim does."""

from __future__ import annotations

from typing import Any

from headrace.compat import v1


def _get_or_create_eval_step() -> Any:
    keys = [v1.GraphKeys.LOCAL_VARIABLES, v1.GraphKeys.EVAL_STEP]
    steps = v1.get_collection(v1.GraphKeys.EVAL_STEP)
    if len(steps) > 1:
        raise ValueError("Multiple tensors added to tf.GraphKeys.EVAL_STEP")
    if steps:
        return steps[0]
    zeros = v1.zeros_initializer()
    return v1.get_variable("eval_step", [], v1.int64, zeros, trainable=False, collections=keys)


class _StopAfterNEvalsHook(v1.train.SessionRunHook):
    """Stops after this many runs, or never for None."""

    def __init__(self, num_evals: int | None, log_progress: bool = True) -> None:
        self._num_evals, self._log_progress, self._completed = num_evals, log_progress, None

    def _set_evals_completed_tensor(self, updated_eval_step: Any) -> None:
        self._completed = updated_eval_step

    def before_run(self, run_context: Any) -> Any:
        return v1.train.SessionRunArgs(self._completed)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if self._log_progress:
            v1.logging.info("Evaluated %d of %s batches.", run_values.results, self._num_evals)
        if self._num_evals is not None and run_values.results >= self._num_evals:
            run_context.request_stop()


def _evaluate_once(
    checkpoint_path: str,
    master: str = "",
    scaffold: Any = None,
    eval_ops: Any = None,
    feed_dict: Any = None,
    final_ops: Any = None,
    final_ops_feed_dict: Any = None,
    hooks: Any = None,
    config: Any = None,
) -> Any:
    """Restore a checkpoint, run `eval_ops` until a hook stops that, and fetch `final_ops`."""
    final = v1.train.FinalOpsHook(final_ops, final_ops_feed_dict)
    hooks, step = [*(hooks or ()), final], _get_or_create_eval_step()
    if eval_ops is not None:
        eval_ops = [eval_ops, v1.assign_add(step, 1)]
        for hook in hooks:
            if isinstance(hook, _StopAfterNEvalsHook):
                hook._set_evals_completed_tensor(eval_ops[1])
    creator = v1.train.ChiefSessionCreator(scaffold, master, config, None, checkpoint_path)
    with v1.train.MonitoredSession(creator, hooks) as session:
        while eval_ops is not None and not session.should_stop():
            session.run(eval_ops, feed_dict)
    return final.final_ops_values
