CASES = []

# TensorFlow no longer has this op, so there is nothing to record.
TESTED_ELSEWHERE = {"RemoteFusedGraphExecute": "tests/offload/test_fusing.py"}
