"""The layers in NumPy, written with loops and PyTorch's names for weights."""

import numpy as np
from scipy.signal import correlate
from scipy.special import erf, expit, softmax


def gelu(z):
    return z * (1 + erf(z / np.sqrt(2))) / 2


def dense(w, x):
    return x @ w["weight"].T + w.get("bias", 0)


def normalization(w, x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * w["weight"] + w["bias"]


def attention(w, query, value, key, heads, allowed):
    parts = zip((query, key, value), np.split(w["in_proj_weight"], 3), np.split(w["in_proj_bias"], 3), strict=True)
    q, k, v = (x @ weight.T + bias for x, weight, bias in parts)
    allowed, mixed = np.broadcast_to(allowed, (len(q), q.shape[1], k.shape[1])), np.zeros_like(q)
    for sample, step in np.ndindex(q.shape[:2]):
        seen = allowed[sample, step]
        for head in np.split(np.arange(q.shape[2]), heads) if seen.any() else ():
            scores = k[sample][seen][:, head] @ q[sample, step, head] / np.sqrt(len(head))
            mixed[sample, step, head] = softmax(scores) @ v[sample][seen][:, head]
    return mixed @ w["out_proj.weight"].T + w["out_proj.bias"]


def convolution(w, x, strides=(1, 1), margins=((0, 0), (0, 0))):
    x = np.pad(x, ((0, 0), *margins, (0, 0)))
    maps = [correlate(x, kernel.transpose(1, 2, 0)[None], "valid", "direct") for kernel in w["weight"]]
    return np.concatenate(maps, 3)[:, :: strides[0], :: strides[1]] + w.get("bias", 0)


def lstm(w, x, mask=None):
    outputs = np.zeros((*x.shape[:2], w["weight_hh_l0"].shape[1]))
    for sample in range(len(x)):
        h = c = np.zeros(outputs.shape[2])
        for t in range(x.shape[1]):
            if mask is None or mask[sample, t]:
                gates = w["weight_ih_l0"] @ x[sample, t] + w["weight_hh_l0"] @ h + w["bias_ih_l0"] + w["bias_hh_l0"]
                i, f, g, o = np.split(gates, 4)
                c = expit(f) * c + expit(i) * np.tanh(g)
                h = expit(o) * np.tanh(c)
            outputs[sample, t] = h
    return outputs


def part(weights, name):
    return {key.removeprefix(name + "."): value for key, value in weights.items() if key.startswith(name + ".")}
