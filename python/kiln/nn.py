"""Keras-style layers over the nn plugin.

    y = Dense(10, 10, activation="gelu")(x)

An activation or a loss is a formula: the name of a function, its text, or a kiln.Function.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from numbers import Integral, Real
from os import PathLike
from typing import Any, TypeAlias

import kiln

__all__ = [
    "LSTM",
    "Activation",
    "Add",
    "Conv2D",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "Layer",
    "Model",
    "MultiHeadAttention",
    "Normalization",
    "Residual",
    "Sequential",
]

Formula: TypeAlias = str | kiln.Function
Size: TypeAlias = int | tuple[int, int]

# One object for each text, so that layers of one design share their plans.
_parsed = lru_cache(maxsize=256)(kiln.Function)

_APPLY = """
def apply(network, functions, weights, inputs, mask, training):
    return nn.bind(network(*functions), weights, training)(*inputs, mask=mask)
"""


def _function(formula: Formula | None) -> kiln.Function | None:
    if not (formula is None or isinstance(formula, str | kiln.Function)):
        raise TypeError(f"expected a formula, as text or a kiln.Function, not a {type(formula).__name__}")
    return _parsed(formula) if isinstance(formula, str) else formula


def _spelled(setting: Any, functions: list[kiln.Function]) -> str:
    """As the language writes it. A function joins `functions`, and is read from there."""
    if isinstance(setting, kiln.Function):
        functions.append(setting)
        return f"functions[{len(functions) - 1}]"
    if isinstance(setting, Layer):
        return f"nn.{setting._word}{_spelled(setting._settings, functions)}"
    if isinstance(setting, dict):
        return "{" + "".join(f"{name!r}: {_spelled(item, functions)}, " for name, item in setting.items()) + "}"
    if isinstance(setting, tuple | list):
        return "(" + "".join(f"{_spelled(item, functions)}, " for item in setting) + ")"
    if setting is None or isinstance(setting, bool | str):
        return repr(setting)
    if isinstance(setting, Real):
        return repr(int(setting) if isinstance(setting, Integral) else float(setting))
    raise TypeError(f"a layer's setting cannot be a {type(setting).__name__}")


class Layer:
    """A layer of the plugin, and its weights, which are drawn when they are first needed."""

    def __init__(self, word: str, *settings: Any) -> None:
        self._word, self._settings = word, settings
        self._weights: dict[str, Any] | None = None
        self._fitted: kiln.Record | None = None
        functions: list[kiln.Function] = []
        self._network = _parsed(f"lambda *functions: {_spelled(self, functions)}")
        self._functions = tuple(functions)

    def __call__(self, *inputs: Any, mask: Any = None, training: bool = False, **options: Any) -> Any:
        weights = self.weights
        return _parsed(_APPLY)(self._network, self._functions, weights, inputs, mask, training, **options)

    @property
    def weights(self) -> dict[str, Any]:
        """Arrays with the names and shapes of PyTorch's `state_dict`. Assign a whole mapping to change them."""
        weights: dict[str, Any] = {}
        for prefix, layer in self._leaves():
            own = layer.build()._weights if layer._weights is None else layer._weights
            weights |= {prefix + name: value for name, value in (own or {}).items()}
        return weights

    @weights.setter
    def weights(self, weights: Mapping[str, Any]) -> None:
        self._keep(self._call("nn.build", weights=dict(weights)))

    def build(self, **options: Any) -> Layer:
        """Draws new weights. The options are those of any call, such as `seed`, `dtype` and `device`."""
        self._keep(self._call("nn.build", **options))
        return self

    def fit(self, x: Any, y: Any, loss: Formula, **inputs: Any) -> kiln.Record:
        """Trains the weights, going on from an earlier fit. It takes the inputs of `nn.fit`, and gives its model."""
        if any(layer._weights is not None for _, layer in self._leaves()):
            inputs.setdefault("weights", self.weights)
        if self._fitted is None:
            model = self._call("nn.fit", x=x, y=y, loss=_function(loss), **inputs)
        else:
            model = kiln.call("nn.fit", model=self._fitted, x=x, y=y, loss=_function(loss), **inputs)
        self._keep(model)
        return model

    def predict(self, x: Any, **inputs: Any) -> Any:
        """As calling the layer, but a `batch` of samples at a time. Several inputs come as a tuple."""
        return self._call("nn.predict", weights=self.weights, x=x, **inputs).y

    def save_weights(self, path: str | PathLike[str]) -> None:
        """Writes a .safetensors or .npz file."""
        kiln.save(path, self.weights)

    def load_weights(self, path: str | PathLike[str]) -> None:
        self._keep(self._call("nn.build", weights=kiln.load(path)))

    def _call(self, op: str, **inputs: Any) -> kiln.Record:
        return kiln.call(op, network=self._network, arguments=self._functions, **inputs)

    def _leaves(self) -> Iterator[tuple[str, Layer]]:
        """The layers that hold the weights, each with the start of its weights' names."""
        yield "", self

    def _keep(self, model: kiln.Record) -> None:
        self._fitted = model
        for prefix, layer in self._leaves():
            layer._weights = {
                name.removeprefix(prefix): value for name, value in model.weights.items() if name.startswith(prefix)
            }


class Dense(Layer):
    """activation(x @ weight.T + bias), along the last axis."""

    def __init__(self, features: int, units: int, activation: Formula | None = None, use_bias: bool = True) -> None:
        super().__init__("Dense", features, units, _function(activation), use_bias)


class Embedding(Layer):
    """A vector of `width` for each whole number under `tokens`."""

    def __init__(self, tokens: int, width: int) -> None:
        super().__init__("Embedding", tokens, width)


class MultiHeadAttention(Layer):
    """Called as (query, value, key, mask=...), on samples x steps x width. A true mask lets a query see a key."""

    def __init__(self, width: int, heads: int, causal: bool = False, dropout: float = 0) -> None:
        super().__init__("MultiHeadAttention", width, heads, causal, dropout)


class Normalization(Layer):
    """Layer normalisation, along the last axis."""

    def __init__(self, features: int, epsilon: float = 1e-5) -> None:
        super().__init__("Normalization", features, epsilon)


class Conv2D(Layer):
    """Takes samples x height x width x channels."""

    def __init__(
        self,
        channels: int,
        filters: int,
        size: Size,
        strides: Size = 1,
        padding: str = "valid",
        activation: Formula | None = None,
        use_bias: bool = True,
    ) -> None:
        super().__init__("Conv2D", channels, filters, size, strides, padding, _function(activation), use_bias)


class LSTM(Layer):
    """Takes samples x steps x features, and gives the last output or all of them."""

    def __init__(self, features: int, units: int, return_sequences: bool = False) -> None:
        super().__init__("LSTM", features, units, return_sequences)


class Add(Layer):
    """The sum of its inputs."""

    def __init__(self) -> None:
        super().__init__("Add")


class Dropout(Layer):
    """While training, zeroes that share of the values, and scales up the rest."""

    def __init__(self, rate: float) -> None:
        super().__init__("Dropout", rate)


class Activation(Layer):
    """Applies a formula to each vector along the last axis."""

    def __init__(self, activation: Formula) -> None:
        super().__init__("Activation", _function(activation))


class Flatten(Layer):
    """Makes each sample a vector."""

    def __init__(self) -> None:
        super().__init__("Flatten")


class _Composite(Layer):
    """Its parts hold the weights. A part that is a formula is a layer with none."""

    def __init__(
        self, word: str, layers: Sequence[Layer | Formula] | Mapping[str, Layer | Formula], *more: Any
    ) -> None:
        named = layers.items() if isinstance(layers, Mapping) else enumerate(layers)
        self.layers = {str(name): part if isinstance(part, Layer) else _function(part) for name, part in named}
        super().__init__(word, self.layers, *more)
        if dotted := [name for name in self.layers if "." in name]:
            raise ValueError(f"a layer's name cannot hold a dot, as {dotted[0]!r} does")
        holders = [layer for _, layer in self._leaves() if not isinstance(layer, Add | Dropout | Activation | Flatten)]
        if len(set(holders)) < len(holders):
            raise ValueError("a layer with weights is listed twice; to share them, call it twice in a Model's forward")

    def _leaves(self) -> Iterator[tuple[str, Layer]]:
        for name, part in self.layers.items():
            if isinstance(part, Layer):
                yield from ((f"{name}.{prefix}", layer) for prefix, layer in part._leaves())


class Sequential(_Composite):
    """Applies a list or a mapping of layers in turn."""

    def __init__(self, layers: Sequence[Layer | Formula] | Mapping[str, Layer | Formula]) -> None:
        super().__init__("Sequential", layers)


class Residual(_Composite):
    """x + Sequential(layers)(x)."""

    def __init__(self, layers: Sequence[Layer | Formula] | Mapping[str, Layer | Formula]) -> None:
        super().__init__("Residual", layers)


class Model(_Composite):
    """Named layers, joined by a formula such as "lambda layers, x: layers.out(x + layers.hidden(x))"."""

    def __init__(self, layers: Mapping[str, Layer | Formula], forward: Formula) -> None:
        super().__init__("Model", layers, _function(forward))
