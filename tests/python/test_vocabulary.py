"""Each word against NumPy. A line is one formula over the arrays below."""

import numpy as np
import pytest
import scipy.sparse
from reference import assert_as_numpy, used_by

rng = np.random.default_rng(0)
square = rng.normal(size=(20, 20))
ARRAYS = {
    "V": rng.normal(size=37),
    "W": rng.normal(size=37).astype(np.float32),
    "P": rng.uniform(0.01, 0.99, 37),
    "Q": rng.uniform(0.01, 0.99, 37).astype(np.float32),
    "H": rng.normal(size=37).astype(np.float16),
    "Z": rng.normal(size=37) + 1j * rng.normal(size=37),
    "N": np.array([2, np.nan, -0.0, 5, np.inf, -np.nan, -np.inf, 0, 1e-310, -3.5]),
    "I": rng.integers(-20, 20, 37),
    "J": rng.integers(0, 5, 37).astype(np.int32),
    "U": rng.integers(0, 256, 37).astype(np.uint8),
    "B": rng.random(37) < 0.5,
    "M": rng.normal(size=(5, 37)),
    "F": rng.normal(size=(40, 37)).astype(np.float32),
    "X": rng.normal(size=(3, 4, 5)),
    "Y": rng.normal(size=(3, 20, 11)),
    "A": square,
    "S": square @ square.T + 20 * np.eye(20),
    "C": square + 1j * square.T[::-1],
    "L": rng.normal(size=1000),
    "E": np.zeros((0, 3)),
    "R": scipy.sparse.random_array((30, 37), density=0.2, rng=rng, format="csr"),
}

ELEMENTWISE = """
V + W, V - I, W * J, W / U, I / J, H * H, H + U, B + B, B * V, -U, +I, ~J, ~B, abs(I), abs(Z)
I // J, I % J, V // P, V % -P, fmod(I, J + 1), fmod(V, P), divmod(I, 7), divmod(V, 0.3), modf(V)
I ** J, P ** V, Q ** 2, V ** -1, Q ** 0.5, 2 ** J, U ** 3, float_power(J, 2), W ** 5
W * 0.5, W + 1, U + 1, U * 2.0, J + True, H * 3.5, W + float32(1), W + float64(1), W * 1j, B + 1
I & J, I | U, I ^ J, B & B, B ^ True, I << J, I >> J, U << 3, U >> 9, gcd(I, J), lcm(I, J)
bitwise_count(I), bitwise_count(U), bitwise_count(B), bitwise_count(I << 58), bitwise_count(int8(U)), bitwise_count(~uint64(J))
V < W, I <= J, U > 300, I >= U, N == N, N != N, Z == Z, I.astype(uint64) < I
logical_and(I, V), logical_or(B, J), logical_xor(B, I), logical_not(N)
isnan(N), isinf(N), isfinite(N), signbit(V), sign(N), sign(I), isclose(V, V + 1e-9), allclose(V, W)
maximum(N, 1), minimum(1, N), fmax(N, 1), fmin(N, 1), max(V, W, 0), min(I, J), clip(V, -1, 0.5), clip(I, None, 3)
clip(U, -1, 300), clip(U, -1, 100), clip(J, 2, 2 ** 40), clip(U, -0.5, 300), clip(3, -1, 300), clip(J > 1, 0, 300)
sqrt(P), cbrt(V), exp(V), exp2(V), expm1(V), log(P), log2(P), log10(P), log1p(P), rsqrt(P), reciprocal(V), square(I)
sqrt(Q), cbrt(W), exp(W), exp2(W), expm1(W), log(Q), log2(Q), log10(Q), log1p(Q), rsqrt(Q)
sin(V), cos(V), tan(P), arcsin(P), arccos(P), arctan(V), arctan2(V, P), hypot(V, P), degrees(V), radians(V)
sin(W), cos(W), tan(Q), arcsin(Q), arccos(Q), arctan(W), arctan2(W, Q), hypot(W, Q)
sinh(V), cosh(V), tanh(V), arcsinh(V), arccosh(1 + P), arctanh(P), sinh(W), cosh(W), tanh(W), arcsinh(W), arctanh(Q)
exp(N), log(N), sqrt(N), tanh(N), erf(N), erfc(N), exp(N.astype(float32)), erfc(N.astype(float32)), log(N.astype(float32))
sqrt(U), sqrt(J), exp(H), sqrt(B), sin(I)
erf(V), erfc(V), erfinv(P), ndtr(V), ndtri(P), lgamma(P), erf(W), erfc(W), ndtr(W), ndtri(Q), erfinv(Q)
sigmoid(V), softplus(V), relu(V), gelu(V), sigmoid(W), softplus(W), gelu(W), logaddexp(V, P), logaddexp2(V, P)
floor(V), ceil(V), trunc(V), rint(V), round(V, 1), round(I, -1), floor(I), copysign(P, V), heaviside(I * 1.0, 0.5)
nextafter(V, 0), nextafter(W, 9), ldexp(V, J), fabs(I), positive(V)
Z * Z, Z / (Z + 1), Z + W, exp(Z), log(Z), sqrt(Z), Z ** 2, Z ** V, sin(Z), cos(Z), tanh(Z), sign(Z)
real(Z), imag(Z), conj(Z), angle(Z), Z.real, V.imag, Z.astype(complex64) * W
V.astype(int32), (V * 50).astype(int8), I.astype(uint16), V.astype(float16), N.astype(bool), B.astype(float32), I.astype(complex64)
where(B, V, 0), where(B, I, W), where(M > 0, V, -1), where(I, 1, 2.5)
"""

MAKING = """
zeros(3), ones((2, 3), int8), full((2, 2), 7), full(3, 1.5), eye(3), eye(2, 4, 1), identity(2), zeros((0, 2))
zeros_like(W), ones_like(I), full_like(U, 3), array([[1, 2], [3, 4]]), array([1, 2.5]), array([True, False])
arange(5), arange(2, 20, 3), arange(5, 0, -2), arange(0.0, 1.0, 0.1), arange(0), arange(4, dtype=float32)
linspace(0, 1, 7), linspace(-1, 1, 4, endpoint=False), linspace(0, 1, 1), linspace(0, V[:2], 3)
meshgrid(arange(3), V[:4]), meshgrid(I[:2], I[:3], I[:4], indexing="ij")
array([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]) * 2, array([V[0], 2, I[1]]), array([V, P]), pi * e
"""

SHAPES = """
X.shape, X.size, X.ndim, len(X), X.T, X.mT, M.T + 1
V[1:], V[::-1], V[-3:2:-4], V[100:], V[5], V[-1], M[1], M[:, 3], M[..., None, ::2], X[1, ..., -1], X[None]
V[I], M[J], M[:, I], M[J, I], X[[0, 2], :, [1, 3]], X[:, [[0], [1]], [1, 2]], M[J[0]], X[..., J]
V[B], M[:, B], M[M > 0], V[V > 100]
M.reshape(37, 5), M.T.reshape(-1), X.reshape(2, -1, 3).T, ravel(X[:, ::2]), X.flatten(), (X.reshape(12, 5) + V[:5]).reshape(6, 10)
transpose(X, (1, 2, 0)), swapaxes(X, 0, 2), moveaxis(X, 0, -1), squeeze(X[:1, :, :1]), expand_dims(M, (0, 2))
broadcast_to(V, (2, 37)), split(V, [3, 10]), split(X, 2, axis=1), copy(M)
concatenate((V, W, I)), concatenate((M, M[:2] * 2)), concatenate((X, X[..., :1]), -1) + 1, concatenate((E, M[:, :3]))
stack((V, P)), stack((V, P, W), 1) * 2, vstack((V, M)), hstack((M, M)), sum(stack((V, P), -1), -1)
pad(V, 2), pad(M, ((1, 0), (2, 3)), constant_values=7), pad(V, 40, "edge"), pad(V, (3, 50), "reflect"), pad(M, 2, "wrap")
roll(V, 3), roll(M, -2, 1), roll(M, 50), roll(X, (1, 2), (0, 2)), flip(X), flip(X, 1)
tile(V, 2), tile(M, (2, 1, 2)), repeat(V, 3), repeat(M, 2, 0), repeat(V, J)
diag(V[:4]), diag(A), diag(A, -2), diag(V[:3], 1), diagonal(X, 1, 1, 2), trace(A), trace(X, 0, 1, 2), tril(M), triu(X, 1)
take(M, I), take(M, J, 0), take_along_axis(M, argsort(M, 1), 1), sliding_window_view(V, 4), sliding_window_view(M, (2, 3))
"""

REDUCING = """
sum(V), sum(W), sum(I), sum(J), sum(U), sum(B), sum(Z), prod(P), prod(J + 1), sum(H), sum(E, 0), prod(E)
sum(M, 0), sum(M, 1), sum(F, 0), F.sum(-1, keepdims=True), sum(Y, (0, 2)), sum(Y, 1), sum(X, (1, 2)), sum(J, dtype=int8)
mean(V), mean(I), mean(H), mean(F, 0), mean(Z), var(V), var(F, 1, ddof=1), std(F, 0), std(Y, (1, 2)), var(Z)
min(V), max(I), max(F, axis=0), F.min(1), np.max(Y, 1), max(N), min(N), max(B), min(U), max(H)
argmax(V), argmin(J), argmax(F, 0), argmin(F, 1), argmax(Y), argmax(N), argmin(N), argmax(B), argmax(X, 1, keepdims=True)
any(B), all(B), any(F > 2, 0), all(F < 2, 1), any(E, 0), count_nonzero(I)
norm(V), norm(M), norm(M, axis=0), norm(V, 1), norm(V, inf), norm(V, 3), norm(A, 2), norm(A, "nuc"), norm(A, 1), norm(Z)
logsumexp(V), logsumexp(F, 1), logsumexp(F * 100, 0), softmax(V), softmax(F, 1), softmax(F, 0), softmax(X, -1)
nansum(N[:4]), nanmean(N[:4]), nanmin(N), nanmax(N), nansum(I)
(F - F.mean(1, keepdims=True)) / F.std(1, keepdims=True), (F - F.mean(0)) / F.std(0), sum(sum(F, 1) ** 2), sum(A, 0) + sum(A, 1)
cumsum(V), cumsum(I), cumsum(B), cumsum(L), cumsum(F, 0), cumsum(F, 1), cumsum(Y), cumprod(P), cumprod(X, 1), cumsum(Z), cumsum(cumsum(L))
diff(V), diff(M, 2, 0), diff(B), diff(U)
"""

ORDERING = """
sort(V), sort(W), sort(I), sort(U), sort(B), sort(H), sort(N), sort(N.astype(float32)), sort(F), sort(M, 0), sort(X, None), sort(J)
argsort(V), argsort(J), argsort(N), argsort(F, 0), argsort(M), argsort(I.astype(uint64)), topk(V, 3), topk(J, 5), topk(F, 2, 0)
median(V), median(F, 0), median(I), median(N), quantile(V, 0.3), quantile(M, [0.1, 1], 1), percentile(V, 80)
interp(V, sort(P), P), interp(V, [0, 1], [2, 3], -1, 9), searchsorted(sort(V), W), searchsorted(sort(J), J, "right")
nonzero(I), nonzero(M > 1), flatnonzero(B), where(B)
unique(J), unique(N), unique(I, True, True, True)
bincount(J), bincount(J, V), bincount(J, minlength=9), histogram(V), histogram(V, 4, (-1, 1), weights=P), histogram(V, [-1, 0, 2], density=True)
scatter_add(V, I, P), scatter_add(I, J, 1), scatter_add(M, J, V), scatter_add(M, (J, I), 1.5), scatter_add(U, J, U), scatter_add(Z, J, Z)
"""

ALGEBRA = """
V @ V, M @ V, V @ M.T, A @ A, A.T @ A, F @ F.T, F.T @ F, F[::2] @ F.T[:, 1:], A[:, ::2] @ A[::2], A[::-1] @ A, C @ C, C @ A
Y @ Y.mT, Y.mT @ Y, A @ Y, Y[:, None] @ Y.mT, X @ X.mT, I @ I, (M * 9).astype(int64) @ I, E @ X[0, :3], E.T @ E
A + A @ S, A @ S + A.T, (A @ S) * 2 + V[:20], exp(A / 9) @ A @ S, (S / (abs(A) @ abs(A))) @ A.T
dot(M, V), dot(X, X[0].T), dot(2, V), outer(V, I), matmul(A, S)
einsum("ij,jk->ik", A, S), einsum("ii", A), einsum("ij->j", M), einsum("bij,bik->bjk", Y, Y), einsum("i,i,i->", V, P, V), einsum("...j,j", M, V)
solve(S, V[:20]), solve(S, A), solve(S, Y), solve(S.astype(float32), F[:20]), solve(C, A), inv(S), det(A), det(X[..., :4]), det(C)
cholesky(S), cholesky(C @ conj(C.T)), solve_triangular(S, A), solve_triangular(S, V[:20], lower=True, trans=1)
lstsq(M.T, V)[0], pinv(M), pinv(Y), svd(M, compute_uv=False), svd(C)[1], eigh(S)[0], eigh(C + conj(C.T))[0]
abs(qr(M.T)[0]), abs(qr(M)[1]), abs(qr(C)[0]), abs(svd(M, False)[2]), abs(svd(M.T, False)[0]), svd(M)[2].shape, abs(eigh(S)[1])
R @ V, R @ F.T, L[:30] @ R, F[:, :30] @ R, R.T @ L[:30], R.toarray(), R.shape
csr([1.0, 2, 3], [0, 2, 1], [0, 2, 3], (2, 3)) @ V[:3]
fft(V), fft(W), ifft(Z), rfft(V), rfft(F), irfft(Z), irfft(Z, 37), fft(M, 16, 0), fft(L, norm="ortho"), fft(V[:1])
take(V, I * 3, mode="clip"), take(M, I * 3, 1, mode="wrap"), V[I % 37], V[U & 31], V[minimum(U, 36)], L[U + 200], M[arange(5), J[:5] * 2]
flatnonzero(tile(L, 71)[1:] > 2.5), flatnonzero(tile(L, 128) > 9), nonzero(outer(L, L) > 6), flatnonzero(arange(1 << 16) % 65535 == 0), flatnonzero(tile(L, 70) > 0)
rfft2(M), irfft2(C), irfft2(C, (9, 31)), rfftn(X), irfftn(X), rfftn(X, (4, 7), (2, 0)), irfftn(X, (4, 7), (2, 0))
topk(L, 3), topk(rint(L), 9), topk(int32(L), 1), topk(L > 9, 15), topk(where(L > 3, nan, -inf), 7), topk(outer(L, J), 2, 0), topk(tile(L, 21)[3:], 4)
fft2(M), ifft2(C), fftn(X), ifftn(X, axes=(0, 2)), fftfreq(7, 0.1), rfftfreq(8), fftshift(M), ifftshift(V)
convolve(V, P[:5]), convolve(V, P[:4], "same"), convolve(P[:4], V, "valid"), convolve(I, J), convolve(L, L), hanning(9)
stft(L, nperseg=64), istft(stft(L, 8.0, nperseg=50, noverlap=30)[2], 8.0, nperseg=50, noverlap=30)
"""


def lines(*texts):
    return [line for text in texts for line in text.strip().splitlines()]


@pytest.mark.parametrize("formula", lines(ELEMENTWISE, MAKING, SHAPES, REDUCING, ORDERING))
def test_word(formula, device):
    assert_as_numpy(formula, device, **used_by(formula, ARRAYS))


@pytest.mark.parametrize("formula", lines(ALGEBRA))
def test_library_word(formula, device):
    assert_as_numpy(formula, device, ulps=2000, **used_by(formula, ARRAYS))


@pytest.mark.parametrize("formula", lines(MAKING, SHAPES, REDUCING, ORDERING, ALGEBRA))
def test_interpreter_agrees(formula):
    assert_as_numpy(formula, "interpreter", ulps=2000, **used_by(formula, ARRAYS))
