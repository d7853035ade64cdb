"""Training steps of small networks, against PyTorch eager. A row is 32 steps of Adam, a whole call of nn.fit."""

import copy
from collections.abc import Callable
from typing import Any

import kiln
import torch
from measure import Case, Row, relative_error
from torch import nn
from torch.nn.functional import cross_entropy

STEPS, BATCH, CLASSES = 32, 64, 10

# kiln's network, PyTorch's layers, the function that applies those, and the samples.
Problem = tuple[str, Any, Callable[[Any, Any], Any], Any]


def in_turn(layers: Any, x: Any) -> Any:
    return layers(x)


def dense(samples: int) -> Problem:
    return (
        "nn.Sequential(nn.Dense(784, 256), gelu, nn.Dense(256, 128), gelu, nn.Dense(128, 10))",
        nn.Sequential(nn.Linear(784, 256), nn.GELU(), nn.Linear(256, 128), nn.GELU(), nn.Linear(128, 10)),
        in_turn,
        torch.randn(samples, 784),
    )


def convolutional(samples: int) -> Problem:
    layers = nn.ModuleDict({"a": nn.Conv2d(3, 16, 3, 1, 1), "b": nn.Conv2d(16, 32, 3, 2), "out": nn.Linear(1568, 10)})
    return (
        """{"a": nn.Conv2D(3, 16, 3, padding="same", activation=relu), "b": nn.Conv2D(16, 32, 3, 2, activation=relu),
            "flat": nn.Flatten(), "out": nn.Dense(1568, 10)}""",
        layers.to(memory_format=torch.channels_last),
        lambda m, x: m.out(m.b(m.a(x.permute(0, 3, 1, 2)).relu_()).relu_().permute(0, 2, 3, 1).flatten(1)),
        torch.randn(samples, 16, 16, 3),
    )


def recurrent(samples: int) -> Problem:
    return (
        '{"lstm": nn.LSTM(16, 64), "out": nn.Dense(64, 10)}',
        nn.ModuleDict({"lstm": nn.LSTM(16, 64, batch_first=True), "out": nn.Linear(64, 10)}),
        lambda m, x: m.out(m.lstm(x)[1][0][0]),
        torch.randn(samples, 32, 16),
    )


TRANSFORMER = """
def forward(m, tokens):
    x = m.token(tokens) + m.place(arange(16))
    x = m.first(x + m.attend(x))
    return m.out(m.second(x + m.down(gelu(m.up(x)))).mean(1))

def transformer():
    return nn.Model({"token": nn.Embedding(100, 64), "place": nn.Embedding(16, 64),
                     "attend": nn.MultiHeadAttention(64, 4), "first": nn.Normalization(64),
                     "up": nn.Dense(64, 128), "down": nn.Dense(128, 64),
                     "second": nn.Normalization(64), "out": nn.Dense(64, 10)}, forward)
"""


def transformer(samples: int) -> Problem:
    def forward(m: Any, tokens: Any) -> Any:
        x = m.token(tokens) + m.place.weight
        x = m.first(x + m.attend(x, x, x, need_weights=False)[0])
        return m.out(m.second(x + m.down(nn.functional.gelu(m.up(x)))).mean(1))

    layers = {
        "token": nn.Embedding(100, 64),
        "place": nn.Embedding(16, 64),
        "attend": nn.MultiheadAttention(64, 4, batch_first=True),
        "first": nn.LayerNorm(64),
        "up": nn.Linear(64, 128),
        "down": nn.Linear(128, 64),
        "second": nn.LayerNorm(64),
        "out": nn.Linear(64, 10),
    }
    return TRANSFORMER, nn.ModuleDict(layers), forward, torch.randint(100, (samples, 16))


def training(problem: Callable[[int], Problem], device: str, odd: bool) -> Case:
    torch.manual_seed(0)
    # cuDNN's default is TF32, which is not float32's accuracy.
    torch.backends.cudnn.allow_tf32 = False
    batch = BATCH - 3 * odd
    text, start, forward, x = problem(STEPS * batch)
    start, x, y = start.to(device), x.to(device), torch.randint(CLASSES, (len(x),), device=device)
    network, loss, weights = kiln.Function(text), kiln.Function("nn.cross_entropy_of_logits"), dict(start.state_dict())

    def trainer(layers: Any, samples: Any) -> Callable[[], Any]:
        optimizer = torch.optim.Adam(layers.parameters(), fused=True)

        def train() -> Any:
            losses = []
            for rows, classes in zip(samples.split(batch), y.split(batch), strict=True):
                optimizer.zero_grad()
                value = cross_entropy(forward(layers, rows), classes)
                value.backward()
                optimizer.step()
                losses.append(value.detach())
            return torch.stack(losses).mean(0, keepdim=True).cpu()

        return train

    def error(history: Any) -> float:
        wide = x.double() if x.is_floating_point() else x
        return relative_error(history, trainer(copy.deepcopy(start).double(), wide)())

    return Case(
        lambda: (
            kiln.call(
                "nn.fit", network=network, weights=weights, x=x, y=y, loss=loss, batch=batch, epochs=1, shuffle=False
            ).history
        ),
        {"PyTorch": trainer(copy.deepcopy(start).to(device), x)},
        error,
        1e-4,
        batch,
    )


def rows(device: str) -> dict[str, Row]:
    return {
        "nn-dense": Row(1, lambda odd: training(dense, device, odd)),
        "nn-conv": Row(1, lambda odd: training(convolutional, device, odd)),
        "nn-lstm": Row(1, lambda odd: training(recurrent, device, odd)),
        "nn-transformer": Row(1, lambda odd: training(transformer, device, odd)),
    }
