"""Records what real TensorFlow gives for the op table: `make record PEER=python [FAMILIES=...]`."""

import keyword
import sys

import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from tests.op_table import results
from tests.op_table.case import OpCase, families


def signature(op_type):
    definition = op_def_registry.get(op_type)
    return {
        "inputs": [arg.name for arg in definition.input_arg],
        "outputs": [arg.name for arg in definition.output_arg],
        "attrs": {a.name: [a.type, a.HasField("default_value")] for a in definition.attr},
    }


def outcome(case):
    try:
        if isinstance(case, OpCase):
            names = [n + "_" * keyword.iskeyword(n) for n in signature(case.op)["inputs"]]
            result = case.apply(tf, names)
        else:
            result = case.function(tf)
        return [results.encode(array) for array in results.leaves(tf, result)]
    except Exception as error:
        print(f"  {case} raises {type(error).__name__}: {str(error)[:150]!r}")
        return type(error).__name__


def main(names):
    for name, module in families().items():
        if name in names or not names:
            ops = {op for case in module.CASES for op in case.covers}
            ops |= set(getattr(module, "TESTED_ELSEWHERE", ()))
            entries = {f"op {op}": signature(op) for op in sorted(ops) if op_def_registry.get(op)}
            for case in module.CASES:
                if case.id in entries:
                    sys.exit(f"{name} has two cases named {case.id}")
                entries[case.id] = outcome(case)
            results.save(name, entries)
            print(f"{name}: {len(module.CASES)} cases")


if __name__ == "__main__":
    main(sys.argv[1:])
