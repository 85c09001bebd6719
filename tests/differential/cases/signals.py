"""Fourier transforms, frames and complex numbers."""

import numpy as np
import paddle
from paddle import as_real, fft, signal
from sketch import RELEASE, case, json_case, protobuf_case


def complex_input(t, shape):
    return paddle.complex(t.floats(shape), t.floats(shape))


def signal_shape(shape):
    """Paddle 3.0 takes signals of a declared length only."""
    is_fixed = RELEASE == (3, 0)
    return shape.translate(str.maketrans("nhwd", "2986")) if is_fixed else shape


@case
def fourier_transforms(t):
    x, z = t.floats(signal_shape("n h w")), complex_input(t, signal_shape("n h w"))
    for norm in ["backward", "forward", "ortho"]:
        axis = t.pick(1, -1)
        for forward in [fft.fft, fft.ifft, fft.rfft, fft.ihfft]:
            yield as_real(forward(x, axis=axis, norm=norm))
        yield as_real(fft.fft(z, axis=axis, norm=norm)), as_real(fft.ifft2(z, norm=norm))
        yield as_real(fft.rfft2(x, norm=norm)), as_real(fft.fftn(x, norm=norm))
        yield fft.irfft(z, axis=axis, norm=norm), fft.hfft(z, axis=axis, norm=norm)
        yield fft.irfft2(z, norm=norm), fft.hfft2(z, norm=norm)


@case
def fourier_sizes(t):
    """Among them are primes on both sides of where the algorithm changes."""
    for size in [1, 2, 31, 37, 400, 2 * 509]:
        x = t.floats(f"n {size}", dtype=t.pick("float32", "float64"))
        spectrum = fft.rfft(x)
        yield as_real(spectrum), as_real(fft.fft(x))
        if size > 1:
            yield fft.irfft(spectrum, size)
    x, z = t.floats("n 9"), complex_input(t, "n 6")
    yield as_real(fft.rfft(x, 16)), as_real(fft.fft(z, 4)), as_real(fft.fft(z, 9))
    yield fft.irfft(z, 7), fft.irfft(z, 15), as_real(fft.fftshift(z, 1))


@case
def frames(t):
    for shape, length, hop, axis in [
        ("n h", 4, 2, -1),
        ("h a", 3, 3, 0),
        ("h", 5, 1, 0),
        ("h", 5, 2, -1),
    ]:
        yield signal.frame(t.floats(signal_shape(shape)), length, hop, axis)
    for shape, hop, axis in [("n 5 d", 2, -1), ("d 3 a", 3, 0)]:
        yield signal.overlap_add(t.floats(signal_shape(shape)), hop, axis)


@case
def spectrograms(t):
    x, window = t.floats("2 100"), t.weight(12, low=0.5)
    window.__class__.__len__ = lambda value: value.shape[0]  # Only dynamic graphs have this.
    for one_sided in [True, False]:
        options = {"window": window, "normalized": t.flag(), "onesided": one_sided}
        spectrum = signal.stft(x, 16, 4, 12, pad_mode=t.pick("reflect", "constant"), **options)
        yield as_real(spectrum), spectrum.abs() ** 2
        yield signal.istft(spectrum * spectrum.abs(), 16, 4, 12, **options)


@json_case
def fused_spectrograms(t):
    yield as_real(paddle._C_ops.stft(t.floats("2 40"), t.weight(8), 8, 3, t.flag(), True))


@protobuf_case
def old_spectrograms(t):
    for normalized in [True, False]:
        inputs = {"X": t.floats("n 40"), "Window": t.weight(8)}
        options = {"n_fft": 8, "hop_length": 3, "normalized": normalized, "onesided": True}
        yield as_real(t.op("stft", inputs, "Out:complex64", **options))


@case
def complex_arithmetic(t):
    z, y, x = complex_input(t, "a 3"), paddle.as_complex(t.floats("3 2")), t.floats("a 3")
    yield z.real(), z.imag(), z.abs(), z.angle(), x.angle(), x.conj()
    yield as_real(z.transpose([1, 0])[1:].reshape([-1]))
    yield z.astype("float32"), paddle.shape(z)
    for result in [
        z + y,
        z - y,
        z * y,
        z / y,
        z * x,
        z.conj(),
        z * 2 + 1,
        z.exp(),
        paddle.matmul(z, z, transpose_x=True),
        paddle.polar(x.abs(), x),
        z.astype("complex128"),
        x.astype("complex64"),
    ]:
        yield as_real(result)


@json_case
def complex_constants_and_powers(t):
    z, x = complex_input(t, "a 3"), t.floats("a 3")
    listed = paddle.assign(np.complex64([1 + 2j, -3j, 4]))

    def initialize(*_):
        return paddle.complex(paddle.arange(3.0, dtype="float32"), paddle.full([3], -2.0))

    stored = paddle.pir.core.create_parameter("complex64", [3], initializer=initialize)
    yield as_real(z * stored), stored.imag()
    for result in [paddle.exp(1j * x), z * (2 - 1j), z + listed, z.log(), z.square()]:
        yield as_real(result)
    yield as_real(z.reciprocal()), as_real(paddle.zeros_like(z))


@json_case
def moving_complex_numbers(t):
    z, y = complex_input(t, "a 4"), complex_input(t, "a 4")
    for result in [
        z.transpose([1, 0]).reshape([2, -1]).unsqueeze(0).squeeze(0),
        z[1:, ::2],
        z.flip(1).roll(1, 0).tile([1, 2]),
        paddle.concat([z, y], 1),
        paddle.stack([z, y]),
        paddle.gather(z, t.integers("b", 0, "a")),
        paddle.static.setitem(z, (slice(None), slice(0, 2)), y[:, 2:]),
        z.sum(0),
        z.mean(1),
    ]:
        yield as_real(result)
