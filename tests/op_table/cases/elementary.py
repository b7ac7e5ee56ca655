import numpy as np

from tests.op_table.case import OpCase, Program, bfloat16, f32, i32, normal, uniform
from tests.op_table.cases.arithmetic import EDGES, C, each, gradients

ANALYTIC = """Square Exp Expm1 Log Log1p Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Atanh Tanh
Sigmoid Sqrt Rsqrt Reciprocal Inv"""
REAL = "Abs Sign Erf Erfc Lgamma Floor Ceil Rint Round"
GRADIENTS = "TanhGrad SigmoidGrad SqrtGrad RsqrtGrad ReciprocalGrad InvGrad"
BESSEL = " ".join(
    f"Bessel{kind}"
    for kind in ["I0", "I1", "I0e", "I1e", "J0", "J1", "K0", "K1", "K0e", "K1e", "Y0", "Y1"]
)
SPECIAL = f"Digamma Erfinv Ndtri Dawsn Expint FresnelSin FresnelCos Spence {BESSEL}"
UNARY = """abs acos asin asinh atan atanh bessel_i0 bessel_i0e bessel_i1 bessel_i1e ceil cos cosh
digamma erf erfc erfcinv erfinv exp expm1 floor is_finite is_inf is_nan lbeta lgamma log log1p
log_sigmoid ndtri reciprocal reciprocal_no_nan rint round rsqrt sigmoid sign sin sinh softplus
softsign sqrt square tan tanh softmax log_softmax"""
X, A, Z = uniform(0.1, 0.9, 3), uniform(1.5, 4, 2, 1), normal(3, dtype=C) * C(0.5)

CASES = [
    *each(f"{ANALYTIC} {REAL} {SPECIAL}", X),
    *each(f"{ANALYTIC} {REAL} Acosh", EDGES, id="edges", grad=0),
    *each(f"{ANALYTIC} Acosh Conj", Z, id="complex", grad=1),
    *each("Real Imag Angle ComplexAbs", Z.astype(np.complex128), attrs={"Tout": "float64"}),
    *each("Exp Log Sigmoid Rsqrt Tanh Erf Round", X.astype(np.float16), id="half"),
    *each("Exp Log Sigmoid Rsqrt Tanh Erf Abs Sign Floor", X.astype(bfloat16), id="bfloat16"),
    *each("Square Abs Sign Round", i32([-3, 0, 2]), id="int"),
    *each("Erf Exp", normal(0, 2), id="empty"),
    *each("Erf Sigmoid", f32(0.3), id="scalar"),
    *each("Rint Round", f32([0.5, 1.5, -2.5]), id="halves"),
    *each("Digamma Lgamma Expint Erfinv Ndtri", f32([0, -1, -1.5, 1]), id="poles", grad=0),
    *each(GRADIENTS, X, normal(3)),
    *each(GRADIENTS, Z, normal(3, dtype=C, seed=1), id="complex"),
    *each("Igamma Igammac IgammaGradA", A, X * 5, grad=1),
    OpCase("Acosh", A),
    OpCase("Sign", np.array([0, 3 + 4j], C), id="complex", grad=0),
    OpCase("Complex", X, normal(2, 1)),
    OpCase("Zeta", A, X + 1, grad=0),
    OpCase("Betainc", X + 1, X + 2, X, grad=0),
    OpCase("SobolSample", i32(5), i32(6), i32(3)),
    Program(
        "polygamma",
        lambda tf: gradients(tf, lambda x: tf.math.polygamma(f32([0, 1, 2]), x), X + 1),
        covers="Polygamma",
    ),
    Program("unary", lambda tf: [getattr(tf.math, name)(X) for name in UNARY.split()]),
    Program(
        "special",
        lambda tf: [
            getattr(tf.math.special, name)(X)
            for name in dir(tf.math.special)
            if name.startswith(("bessel", "dawsn", "expint", "fresnel", "spence"))
        ],
    ),
    Program(
        "families",
        lambda tf: [
            tf.acosh(A),
            tf.math.igamma(A, X),
            tf.math.igammac(A, X),
            tf.math.sobol_sample(2, 3),
            gradients(tf, lambda x: tf.math.zeta(A, x), X + 1),
            gradients(tf, lambda x: tf.math.betainc(2.0, 3.0, x), X),
            tf.math.polyval([2.0, 0.0, X], X),
            tf.math.polyval([], X),
            tf.math.reciprocal_no_nan([0.0, 2]),
        ],
    ),
    Program(
        "slopes-at-zero",
        lambda tf: [
            gradients(tf, function, f32([0, 1]))
            for function in (
                tf.abs,
                tf.sign,
                tf.sqrt,
                tf.math.bessel_i1,
                tf.math.bessel_i1e,
                tf.math.special.bessel_j1,
                tf.math.special.spence,
            )
        ],
    ),
    Program(
        "complex-parts",
        lambda tf: [
            [f(x) for f in (tf.math.real, tf.math.imag, tf.math.angle, tf.math.conj, tf.abs)]
            for x in (
                Z,
                f32([-1, 2]),
                tf.complex(np.float64([1, 2]), np.float64(3)),
                tf.complex(1.0, 2.0),
            )
        ],
    ),
    Program(
        "sparse",
        lambda tf: [
            function(tf.SparseTensor([[0], [2]], [0.25, 4.0], [3]))
            for function in (tf.abs, tf.negative, tf.sign, tf.square, tf.sqrt, tf.tanh, tf.math.erf)
        ],
    ),
    Program("complex-of-integers", lambda tf: tf.complex(1, 2)),
]
