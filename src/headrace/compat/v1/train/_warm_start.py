"""Starting some variables from another model's checkpoint."""

from __future__ import annotations

from typing import Any

from headrace.compat import v1

__all__ = ["warm_start"]


def warm_start(
    ckpt_to_initialize_from: Any,
    vars_to_warm_start: Any = ".*",
    var_name_to_vocab_info: Any = None,
    var_name_to_prev_var_name: dict[str, str] | None = None,
) -> None:
    """Make variables' initializers read a checkpoint.

    One pattern selects among the trainable variables. A list holds variables, or patterns that
    select among all global ones.
    """
    if var_name_to_vocab_info:
        raise NotImplementedError("warm_start cannot remap vocabularies.")
    if isinstance(vars_to_warm_start, str):
        chosen = v1.trainable_variables(vars_to_warm_start)
    else:
        chosen = [
            variable
            for item in vars_to_warm_start or ()
            for variable in (v1.global_variables(item) if isinstance(item, str) else [item])
        ]
    named, renamed = {v.op.name: v for v in chosen}, var_name_to_prev_var_name or {}
    if unused := sorted(set(renamed) - set(named)):
        raise ValueError(f"These renamed variables are not among those to warm-start: {unused}.")
    pairs = [(renamed.get(name, name), variable) for name, variable in named.items()]
    v1.train.init_from_checkpoint(ckpt_to_initialize_from, pairs)
