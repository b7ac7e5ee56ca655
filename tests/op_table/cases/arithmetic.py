from tests.op_table.case import OpCase, normal

CASES = [
    *[
        OpCase(op, normal(2, 3), normal(2, 3, seed=1), grad=0)
        for op in ("Add", "AddV2", "Sub", "Mul", "RealDiv")
    ],
    OpCase("Neg", normal(3)),
    OpCase("AddN", [normal(3), normal(3, seed=1)]),
]
