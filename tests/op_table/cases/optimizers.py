import functools

import numpy as np

from tests.op_table.case import Program, normal, uniform

# The inputs after the variable: slots, then scalars and the gradient in the op's order.
STEPS = {
    "GradientDescent": ("", "alpha delta"),
    "Momentum": ("accum", "lr grad momentum"),
    "KerasMomentum": ("accum", "lr grad momentum"),
    "Adam": ("m v", "beta1_power beta2_power lr beta1 beta2 epsilon grad"),
    "AdamWithAmsgrad": ("m v vhat", "beta1_power beta2_power lr beta1 beta2 epsilon grad"),
    "AdaMax": ("m v", "beta1_power lr beta1 beta2 epsilon grad"),
    "Adagrad": ("accum", "lr grad"),
    "AdagradV2": ("accum", "lr epsilon grad"),
    "Adadelta": ("accum accum_update", "lr rho epsilon grad"),
    "RMSProp": ("ms mom", "lr rho momentum epsilon grad"),
    "CenteredRMSProp": ("mg ms mom", "lr rho momentum epsilon grad"),
    "Ftrl": ("accum linear", "grad lr l1 l2 lr_power"),
    "FtrlV2": ("accum linear", "grad lr l1 l2 l2_shrinkage lr_power"),
    "ProximalGradientDescent": ("", "alpha l1 l2 delta"),
    "ProximalAdagrad": ("accum", "lr l1 l2 grad"),
}
DENSE_ONLY = {"GradientDescent", "Adam", "AdamWithAmsgrad", "AdaMax"}
NO_REF_FORM = {"KerasMomentum", "AdamWithAmsgrad"}
FLAGS = {"Momentum": "use_nesterov", "KerasMomentum": "use_nesterov", "Adam": "use_nesterov"}
FLAGS |= {"Ftrl": "multiply_linear_by_lr", "FtrlV2": "multiply_linear_by_lr"}


def step(tf, name, prefix, attrs):
    slots, others = (text.split() for text in STEPS[name])
    starts = {
        key: uniform(1, 2, 3, 2, seed=key) / (4 if key == "mg" else 1) for key in ["var", *slots]
    }
    inputs = {key: uniform(0.1, 0.9, seed=key) * (-1 if key == "lr_power" else 1) for key in others}
    gradient = "delta" if inputs.pop("delta", None) and prefix == "Apply" else "grad"
    inputs[gradient] = normal(3, 2)
    if prefix == "SparseApply":
        inputs["indices"] = [2, 0, 2]
    op, results = getattr(tf.raw_ops, f"Resource{prefix}{name}"), []

    def update(handles):
        op(**handles, **inputs, **attrs)

    for wrap in (lambda f: f, tf.function):
        variables = {key: tf.Variable(value) for key, value in starts.items()}
        handles = {key: variable.handle for key, variable in variables.items()}
        wrap(update)(handles)
        results.append(variables)
    return results


def in_session(build):
    def program(tf):
        v1 = tf.compat.v1
        with tf.Graph().as_default(), v1.Session() as session:
            update, fetches = build(tf, v1)
            session.run([v1.global_variables_initializer(), v1.local_variables_initializer()])
            updates = [session.run(update) for _ in range(3)]
            return updates, session.run(fetches), [v.name for v in v1.global_variables()]

    return program


def training(name, *args, **kwargs):
    def build(tf, v1):
        table = v1.get_variable("table", initializer=normal(4, 2))
        scale = v1.Variable([1.0, -2.0], name="scale")
        loss = tf.reduce_sum(tf.square(tf.gather(table, [3, 1, 3]) * scale - 1.0))
        optimizer = getattr(v1.train, f"{name}Optimizer")(*args, **kwargs)
        return optimizer.minimize(loss, v1.train.get_or_create_global_step()), v1.global_variables()

    return Program(f"{name}Optimizer-{'-'.join(kwargs)}", in_session(build), traced=False, tol=1e-4)


def schedules(tf, v1):
    train, rates = v1.train, []
    for step in map(tf.constant, (0, 7, 10, 25)):
        rates += [
            train.exponential_decay(0.1, step, 10, 0.5),
            train.exponential_decay(0.1, step, 10, 0.5, staircase=True),
            train.natural_exp_decay(0.1, step, 10, 0.5),
            train.inverse_time_decay(0.1, step, 10, 0.5, staircase=True),
            train.polynomial_decay(0.1, step, 10, power=2.0),
            train.polynomial_decay(0.1, step, 10, cycle=True),
            train.cosine_decay(0.1, step, 20, alpha=0.1),
            train.cosine_decay_restarts(0.1, step, 4, m_mul=0.5),
            train.cosine_decay_restarts(0.1, step, 4, t_mul=1.0),
            train.linear_cosine_decay(0.1, step, 20),
            train.noisy_linear_cosine_decay(0.1, step, 20, initial_variance=0.0),
            train.piecewise_constant(step, [7, 10], [1.0, 0.5, 0.1]),
        ]
    return [], tf.stack(rates)


def moving_averages(tf, v1):
    w = v1.Variable(1.0, name="w")
    average = v1.train.ExponentialMovingAverage(0.9, num_updates=5)
    with tf.control_dependencies([w.assign_add(1.0)]):
        return average.apply([w]), [average.average(w), tf.constant(average.average_name(w))]


def losses(tf, v1):
    y, p, weights = uniform(0, 1, 3, 2), uniform(0, 1, 3, 2, seed=1), [[2.0], [0.0], [0.5]]
    names = ["absolute_difference", "mean_squared_error", "hinge_loss", "huber_loss", "log_loss"]
    results = [getattr(v1.losses, name)(y, p * 0.9, weights) for name in names]
    results += [
        v1.losses.sigmoid_cross_entropy(y, p, weights, label_smoothing=0.2),
        v1.losses.softmax_cross_entropy(y, p, [2.0, 0.0, 1.0], label_smoothing=0.2),
        v1.losses.sparse_softmax_cross_entropy([[1], [0], [1]], p, weights),
        v1.losses.cosine_distance(y, p, 1, weights),
        v1.losses.mean_pairwise_squared_error(y, p),
        v1.losses.get_total_loss(),
    ]
    kinds = v1.losses.Reduction
    for kind in (kinds.NONE, kinds.SUM, kinds.MEAN, kinds.SUM_OVER_BATCH_SIZE):
        results.append(v1.losses.compute_weighted_loss(p, weights, reduction=kind))
    return [], results


TRUTH, WEIGHTS = np.array([1, 0, 1, 1, 0, 1]), uniform(0, 2, 6)
SCORES, GUESSES = uniform(0, 1, 6, seed=3), np.array([1, 1, 0, 1, 0, 1])
CLASSES, LOGITS = np.array([[0, 2], [1, 1], [3, 0], [2, 1], [0, 3], [1, 2]]), normal(6, 4)
OUTCOMES = [
    "true_positives",
    "true_negatives",
    "false_positives",
    "false_negatives",
    "precision",
    "recall",
]
METRICS = {
    **dict.fromkeys(["mean", "mean_tensor"], (SCORES,)),
    **dict.fromkeys(["accuracy", *OUTCOMES], (TRUTH, GUESSES)),
    **dict.fromkeys([f"{name}_at_thresholds" for name in OUTCOMES], (TRUTH, SCORES, [0.2, 0.6])),
    **dict.fromkeys(
        ["mean_absolute_error", "mean_squared_error", "root_mean_squared_error"], (WEIGHTS, SCORES)
    ),
    **dict.fromkeys(["mean_iou", "mean_per_class_accuracy"], (TRUTH, GUESSES, 3)),
    **dict.fromkeys(
        ["sensitivity_at_specificity", "specificity_at_sensitivity"], (TRUTH, SCORES, 0.6)
    ),
    **dict.fromkeys(["precision_at_k", "recall_at_k"], (CLASSES, LOGITS, 2)),
    **dict.fromkeys(
        ["precision_at_top_k", "recall_at_top_k"], (CLASSES, CLASSES[::-1] + np.array([0, 4]))
    ),
    "average_precision_at_k": (CLASSES[:, 0], LOGITS, 3),
    "auc": (TRUTH, SCORES),
    "mean_relative_error": (WEIGHTS, SCORES, WEIGHTS),
    "mean_cosine_distance": (LOGITS, LOGITS * 0.1, 1),
    "percentage_below": (SCORES, 0.5),
}


def metric(name):
    def build(tf, v1):
        args = [tf.constant(x) if isinstance(x, np.ndarray) else x for x in METRICS[name]]
        return getattr(v1.metrics, name)(*args, weights=tf.constant(WEIGHTS))[::-1]

    return Program(f"metric-{name}", in_session(build), traced=False)


CASES = [
    Program(
        f"{prefix}{name}-{flag}",
        functools.partial(step, name=name, prefix=prefix, attrs={flag: True} if flag else {}),
        traced=False,
        covers=f"Resource{prefix}{name}",
    )
    for name in STEPS
    for prefix in ["Apply", "SparseApply"][: 1 if name in DENSE_ONLY else 2]
    for flag in sorted({"", FLAGS.get(name, "")})
]
CASES += [
    training("GradientDescent", 0.01),
    training("Momentum", 0.01, 0.9, use_nesterov=True),
    training("Adam", 0.1),
    training("Adagrad", 0.1),
    training("Adadelta", 1.0),
    training("RMSProp", 0.1, momentum=0.5),
    training("RMSProp", 0.1, centered=True),
    training("Ftrl", 0.1, l1_regularization_strength=0.1, beta=0.2),
    training("ProximalGradientDescent", 0.01, 0.1, 0.2),
    training("ProximalAdagrad", 0.1, 0.1, 0.1, 0.2),
    *[
        Program(f.__name__, in_session(f), traced=False)
        for f in (schedules, moving_averages, losses)
    ],
    *map(metric, METRICS),
]

# Old graphs hold the forms on reference variables, which become the resource forms on loading.
TESTED_ELSEWHERE = {
    f"{prefix}{name}": "tests/test_ref_optimizers.py"
    for name in STEPS.keys() - NO_REF_FORM
    for prefix in ["Apply", "SparseApply"][: 1 if name in DENSE_ONLY else 2]
}
