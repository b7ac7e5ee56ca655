from tests.op_table.case import OpCase, Program, i32, normal
from tests.op_table.cases.arithmetic import C, each, gradients

X, Z, WAVE = normal(2, 3, 5), normal(2, 3, 3, dtype=C), normal(2, 21)
WINDOWS = "hann hamming kaiser vorbis"

CASES = [
    *each("FFT IFFT FFT2D IFFT2D FFT3D IFFT3D", Z),
    OpCase("FFT", normal(2, 0, dtype=C), id="empty", grad=0),
    *[OpCase("RFFT", X[0], i32([n]), id=str(n)) for n in (4, 5, 6)],
    *[OpCase("IRFFT", Z[0], i32([n]), id=str(n)) for n in (2, 4, 5, 6)],
    OpCase("RFFT2D", X, i32([2, 5])),
    OpCase("RFFT3D", X, i32([2, 3, 4])),
    OpCase("IRFFT2D", Z, i32([2, 5])),
    OpCase("IRFFT3D", Z, i32([2, 3, 4])),
    Program(
        "complex",
        lambda tf: [
            getattr(tf.signal, f"{way}fft{rank}")(Z[:, :2, :2])
            for way in ("", "i")
            for rank in ("", "2d", "3d")
        ],
    ),
    Program(
        "real",
        lambda tf: [
            gradients(
                tf, lambda x: tf.signal.irfft(tf.signal.rfft(x, [8]) ** 2, [8]) ** 2, X[0] / 4
            ),
            tf.signal.irfft(tf.signal.rfft(tf.cast(X[0], tf.float64))),
            tf.signal.irfft(Z[0], [8]),
            tf.signal.irfft2d(tf.signal.rfft2d(X[0], [4, 4])),
            tf.signal.irfft3d(tf.signal.rfft3d(X)),
            tf.compat.v1.spectral.rfft([1.0, 2.0]),
            tf.compat.v1.fft(Z[0]),
        ],
    ),
    Program(
        "shifts",
        lambda tf: [
            tf.signal.fftshift(X),
            tf.signal.fftshift(X[0], -1),
            tf.signal.ifftshift(X[0], [0, 1]),
        ],
    ),
    Program(
        "cosines",
        lambda tf: [
            transform(X[0], kind, n, norm=norm)
            for transform, n in ((tf.signal.dct, None), (tf.signal.dct, 6), (tf.signal.idct, 4))
            for kind in (1, 2, 3, 4)
            for norm in (None, "ortho")[: 1 + (kind > 1)]
        ],
    ),
    Program(
        "windows",
        lambda tf: [
            [
                getattr(tf.signal, f"{name}_window")(n)
                for name in WINDOWS.split()
                for n in (1, 4, 5)
            ],
            tf.signal.hann_window(4, False, tf.float64),
            tf.signal.kaiser_bessel_derived_window(6, 4.0),
        ],
    ),
    Program(
        "frames",
        lambda tf: [
            tf.signal.frame(WAVE, 6, 7),
            tf.signal.frame(WAVE[0], 8, 6, True, 9),
            tf.signal.frame(X, 9, 1),
            tf.signal.frame(X[0], 2, 2, True, axis=0),
            tf.signal.overlap_and_add(X, 2),
            tf.signal.overlap_and_add(X[0], 5),
        ],
    ),
    Program(
        "stft",
        lambda tf: [
            spectra := tf.signal.stft(WAVE, 6, 4),
            tf.signal.stft(WAVE[0], 8, 8, 4, None, True),
            tf.signal.inverse_stft(spectra, 6, 4, window_fn=tf.signal.inverse_stft_window_fn(4)),
        ],
    ),
    Program(
        "mdct",
        lambda tf: [
            [
                spectra := tf.signal.mdct(WAVE[0], 8, **options),
                tf.signal.inverse_mdct(spectra, **options),
            ]
            for options in ({}, {"norm": "ortho", "window_fn": None})
        ],
    ),
    Program(
        "mel",
        lambda tf: [
            tf.signal.linear_to_mel_weight_matrix(3, 9),
            tf.signal.mfccs_from_log_mel_spectrograms(X),
        ],
    ),
    Program("mel-past-nyquist", lambda tf: tf.signal.linear_to_mel_weight_matrix(sample_rate=4000)),
]
