import numpy as np

from tests.op_table.case import OpCase, i32

CASES = [
    OpCase("ShardedFilename", np.array(b"a/b", object), i32(3), i32(12)),
    OpCase("ShardedFilespec", np.array(b"a/b", object), i32(12)),
]

TESTED_ELSEWHERE = dict.fromkeys(
    ["Save", "SaveSlices", "SaveV2", "Restore", "RestoreSlice", "RestoreV2", "MergeV2Checkpoints"],
    "tests/checkpoints/test_files.py",
)
