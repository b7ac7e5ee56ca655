"""Descriptions of clusters, and collectives over a group of one. tests/cluster has larger ones."""

from tests.op_table.case import OpCase, Program, i32, integers, normal

JOBS = {"worker": ["a:1", "b:2"], "ps": {2: "c:3"}, "idle": []}


def group(number):
    return i32(1), i32(900 + number), i32(900 + number), []


def described(tf):
    spec = tf.train.ClusterSpec(JOBS)
    copy = tf.train.ClusterSpec(spec.as_cluster_def())
    facts = spec, spec.jobs, spec.job_tasks("ps"), spec.task_indices("ps"), spec.num_tasks("worker")
    return repr([*facts, spec == copy, bool(tf.train.ClusterSpec({})), str(copy.as_cluster_def())])


def simple(tf, jobs=JOBS, **settings):
    spec = tf.train.ClusterSpec(jobs)
    return tf.distribute.cluster_resolver.SimpleClusterResolver(spec, **settings)


def resolved(tf):
    first = simple(tf, master="m", task_type="worker", task_id=1, rpc_layer="g")
    second = simple(tf, {"worker": ["d:4"], "ps": ["e:5"]}, num_accelerators={"GPU": 2})
    union = tf.distribute.cluster_resolver.UnionResolver(first, second, task_type="ps")
    return [
        repr(
            [
                r.cluster_spec(),
                r.master(),
                r.master("worker", 0),
                r.master("ps", 0 if r is second else 2, "x"),
            ]
        )
        + repr([r.task_type, r.task_id, r.rpc_layer, r.environment, r.num_accelerators()])
        for r in (first, second, union)
    ]


def clashing(tf):
    return tf.distribute.cluster_resolver.UnionResolver(simple(tf), simple(tf)).cluster_spec()


MEAN = {"merge_op": "Add", "final_op": "Div"}
CASES = [
    OpCase("CollectiveReduceV2", normal(2, 3), *group(0), attrs=MEAN),
    OpCase("CollectiveGatherV2", integers(0, 9, 2, 3), *group(1)),
    OpCase("CollectiveBcastSendV2", normal(2), *group(2)[:3]),
    Program("cluster-spec", described, traced=False),
    Program("cluster-spec-no-job", lambda tf: tf.train.ClusterSpec(JOBS).num_tasks("chief")),
    Program("cluster-spec-no-task", lambda tf: tf.train.ClusterSpec(JOBS).task_address("ps", 0)),
    Program("cluster-spec-bare-address", lambda tf: tf.train.ClusterSpec({"worker": "a:1"})),
    Program("resolvers", resolved, traced=False),
    Program("resolvers-clash", clashing),
]
TESTED_ELSEWHERE = {"CollectiveBcastRecvV2": "tests/cluster/programs/checks.py"}
