"""scikit-learn estimators over the elm, nmf and pursuit plugins.

They take and give NumPy arrays, and keep nothing on a device between calls, so they pickle and clone.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from functools import lru_cache
from numbers import Integral, Real
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    MultiOutputMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_random_state, column_or_1d
from sklearn.utils.class_weight import compute_class_weight, compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

import kiln

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["NMF", "ELMClassifier", "ELMRegressor", "SparseCoder"]

Array: TypeAlias = NDArray[Any]
Activation: TypeAlias = str | Mapping[str, str]
RandomState: TypeAlias = int | np.random.RandomState | None

# Any other dtype becomes the first.
_FLOATS = (np.float64, np.float32)


def _formula_file(formula: kiln.Function) -> Array:
    """The bytes of a saved formula. Unlike its source, they hold the defined functions that it calls."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "formula.npz")
        kiln.save(path, {"formula": formula})
        return np.fromfile(path, np.uint8)


@lru_cache
def _formula_in(file: bytes) -> kiln.Function:
    with TemporaryDirectory() as folder:
        path = Path(folder, "formula.npz")
        path.write_bytes(file)
        formula: kiln.Function = kiln.load(path).formula
        return formula


def _stored(value: Any) -> Any:
    """A model that holds only NumPy arrays, numbers and text."""
    if isinstance(value, kiln.Array):
        return np.array(value)
    if isinstance(value, kiln.Function):
        return {"source": value.source, "formula_file": _formula_file(value)}
    if isinstance(value, dict):
        return {name: _stored(field) for name, field in value.items()}
    return [_stored(item) for item in value] if isinstance(value, tuple | list) else value


def _restored(value: Any) -> Any:
    """A stored model as the plugins take it."""
    if isinstance(value, dict):
        if "formula_file" in value:
            return _formula_in(value["formula_file"].tobytes())
        return kiln.Record((name, _restored(field)) for name, field in value.items())
    return [_restored(item) for item in value] if isinstance(value, list) else value


def _seed(random_state: RandomState) -> int:
    """A whole number is the seed itself, so that an estimator and `kiln.call` agree."""
    generator = check_random_state(random_state)
    return int(random_state if isinstance(random_state, int | np.integer) else generator.randint(2**31))


def _call_iterative(op: str, **inputs: Any) -> kiln.Record:
    """Calls an op, and gives its warning of too few iterations the class that scikit-learn's users filter."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = kiln.call(op, **inputs)
    for warning in caught:
        category = ConvergenceWarning if "max_iter" in str(warning.message) else warning.category
        warnings.warn(str(warning.message), category, stacklevel=3)
    return found


def _require_choice(name: str, given: object, choices: Sequence[object]) -> None:
    if given not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {given!r}")


def _checked_sample_weight(sample_weight: ArrayLike | None, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    given = np.full(rows, sample_weight) if isinstance(sample_weight, Real) else sample_weight
    weight: Array = check_array(given, dtype=np.float64, ensure_2d=False, input_name="sample_weight")
    if weight.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weight.shape}, but X has {rows} rows")
    check_non_negative(weight, "sample_weight")
    return weight


class _ELM(BaseEstimator):
    model_: dict[str, Any]

    def __init__(
        self,
        neurons: int | Sequence[int] = 1000,
        *,
        activation: Activation | Sequence[Activation] = "tanh",
        ridge: float | None = None,
        relative_ridge: float = 1e-3,
        scale: bool = True,
        batch: int | None = None,
        random_state: RandomState = None,
        device: str | None = None,
    ) -> None:
        self.neurons = neurons
        self.activation = activation
        self.ridge = ridge
        self.relative_ridge = relative_ridge
        self.scale = scale
        self.batch = batch
        self.random_state = random_state
        self.device = device

    def to_kiln(self) -> kiln.Record:
        """The fitted model, for `kiln.save` and the ops of the elm plugin."""
        check_is_fitted(self)
        model: kiln.Record = _restored(self.model_)
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _forget(self) -> None:
        """A fit that fails must not leave the old model beside the new features and classes."""
        if self.__sklearn_is_fitted__():
            del self.model_

    def _call(self, op: str, **inputs: Any) -> kiln.Record:
        return kiln.call(f"elm.{op}", batch=self.batch, device=self.device, **inputs)

    def _learn(self, x: Array, y: Array, weight: Array | None, emphasis: Array | None = None, **task: Any) -> None:
        """Starts a model, or adds to it. `emphasis` multiplies the weights, but has no say in the scaling."""
        if emphasis is not None:
            check_non_negative(emphasis, "class_weight")
        total = emphasis if weight is None else weight if emphasis is None else weight * emphasis
        if self.__sklearn_is_fitted__():
            self.model_ = _stored(self._call("update", model=self.to_kiln(), x=x, y=y, sample_weight=total))
            return
        if total is not None and not total.any():
            raise ValueError("every sample's weight is zero")
        scaling = {}
        if weight is not None and total is not None:
            # The plugin scales by every row alike. Here a weight counts as that many copies of its row.
            x, y, weight, total = (part[weight > 0] for part in (x, y, weight, total))
            if self.scale:
                spread = x.max(0).astype(np.float64) - x.min(0)
                scaling = {"center": weight @ x / weight.sum(), "scale": 1 / np.where(spread > 0, spread, 1)}
                x = ((x - scaling["center"]) * scaling["scale"]).astype(x.dtype, copy=False)
        model = self._call(
            "fit",
            x=x,
            y=y,
            sample_weight=total,
            neurons=self.neurons,
            activation=self.activation,
            ridge=self.ridge,
            relative_ridge=self.relative_ridge if self.ridge is None else None,
            scale=False if scaling else self.scale,
            seed=_seed(self.random_state),
            **task,
        )
        self.model_ = _stored(model) | scaling

    def _scores(self, X: ArrayLike) -> Array:
        model = self.to_kiln()
        return np.array(self._call("predict", model=model, x=validate_data(self, X, dtype=_FLOATS, reset=False)).scores)


class ELMRegressor(MultiOutputMixin, RegressorMixin, _ELM):
    """An extreme learning machine for one target or several.

    Parameters
    ----------
    neurons : the size of the hidden layer, or a size for each activation.
    activation : a formula of `x @ weights + bias`, such as "lambda z: max(z, 0)"; a name, such as "tanh", "sigm",
        "lin", "rbf_l1", "rbf_l2" or "rbf_linf"; `{"distance": formula}`; or a list of these.
    ridge : added to the diagonal of H'H. If None, `relative_ridge` decides.
    relative_ridge : the ridge as a share of that diagonal's mean.
    scale : whether to centre each feature and divide it by its range.
    batch : rows at a time. It changes only memory and rounding.
    random_state : draws the hidden layer.
    device : "cpu", "cuda", "cuda:N" or "auto".

    Attributes
    ----------
    model_ : the fields that `elm.fit` gives, such as "weights", "bias", "beta" and "ridge".
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Draws a hidden layer, and solves for the output weights."""
        self._forget()
        return self.partial_fit(X, y, sample_weight)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Adds rows, and solves for all the rows so far. The first call fixes the layer and the scaling."""
        is_first = not self.__sklearn_is_fitted__()
        x, targets = validate_data(self, X, y, dtype=_FLOATS, multi_output=True, reset=is_first)
        targets = check_array(targets, dtype=_FLOATS, ensure_2d=False, input_name="y")
        self._learn(x, targets, _checked_sample_weight(sample_weight, len(x)))
        return self

    def predict(self, X: ArrayLike) -> Array:
        """A number or a row for each sample, as y had."""
        return self._scores(X)


class ELMClassifier(ClassifierMixin, _ELM):
    """An extreme learning machine for labels, or for columns of 0 and 1.

    It has the parameters and attributes of `ELMRegressor`, and these.

    Parameters
    ----------
    class_weight : "balanced", or a dict from labels to weights; for columns of 0 and 1, a dict for each column.

    Attributes
    ----------
    classes_ : the labels in the order of the scores, or the numbers of the columns.
    """

    classes_: Array

    def __init__(
        self,
        neurons: int | Sequence[int] = 1000,
        *,
        activation: Activation | Sequence[Activation] = "tanh",
        ridge: float | None = None,
        relative_ridge: float = 1e-3,
        scale: bool = True,
        class_weight: str | Mapping[Any, float] | Sequence[Mapping[int, float]] | None = None,
        batch: int | None = None,
        random_state: RandomState = None,
        device: str | None = None,
    ) -> None:
        super().__init__(
            neurons,
            activation=activation,
            ridge=ridge,
            relative_ridge=relative_ridge,
            scale=scale,
            batch=batch,
            random_state=random_state,
            device=device,
        )
        self.class_weight = class_weight

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Draws a hidden layer, and solves for the output weights."""
        self._forget()
        return self._add_rows(X, y, None, sample_weight)

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Adds rows, and solves for all the rows so far.

        The first call fixes the layer, the scaling and the labels, which are `classes` if its y lacks some.
        """
        if self.class_weight == "balanced":
            raise ValueError("class_weight='balanced' needs all the rows at once; give partial_fit a dict of weights")
        return self._add_rows(X, y, classes, sample_weight)

    def decision_function(self, X: ArrayLike) -> Array:
        """A score for each class. For two classes, and for columns of 0 and 1, a margin that is above 0 for a yes."""
        scores = self._scores(X)
        if self.model_["task"] == "multilabel":
            return scores - 0.5
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> Array:
        """A label, or a row of 0 and 1, for each sample."""
        scores = self._scores(X)
        if self.model_["task"] == "multilabel":
            return (scores > 0.5).astype(self._flag_dtype)
        labels: Array = self.classes_[scores.argmax(1)]
        return labels

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _add_rows(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None, sample_weight: ArrayLike | None) -> Self:
        is_first = not self.__sklearn_is_fitted__()
        x, labels = validate_data(self, X, y, dtype=_FLOATS, multi_output=True, reset=is_first)
        labels = labels.toarray() if issparse(labels) else labels
        check_classification_targets(labels)
        is_multilabel = labels.ndim == 2 and labels.shape[1] > 1
        if not is_first and is_multilabel != (self.model_["task"] == "multilabel"):
            raise ValueError(f"y has shape {labels.shape}, which does not suit the task {self.model_['task']}")
        weight = _checked_sample_weight(sample_weight, len(x))
        if is_multilabel:
            self._add_flags(x, labels, weight)
        else:
            self._add_labels(x, column_or_1d(labels, warn=True), classes, weight)
        return self

    def _add_flags(self, x: Array, flags: Array, weight: Array | None) -> None:
        if not np.isin(flags, (0, 1)).all():
            raise ValueError("a y of several columns must hold 0 and 1; for other labels, use MultiOutputClassifier")
        emphasis = None if self.class_weight is None else compute_sample_weight(self.class_weight, flags)
        self._learn(x, flags, weight, emphasis, task="multilabel")
        self.classes_, self._flag_dtype = np.arange(flags.shape[1]), flags.dtype.name

    def _add_labels(self, x: Array, labels: Array, classes: ArrayLike | None, weight: Array | None) -> None:
        if not self.__sklearn_is_fitted__():
            self.classes_ = np.unique(labels if classes is None else classes)
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes is {classes}, but the first call had {self.classes_}")
        if (unknown := np.setdiff1d(labels, self.classes_)).size:
            raise ValueError(f"y has the labels {unknown}; name every label in `classes` at the first partial_fit")
        # The plugin sees only positions, so labels may be of any type that sorts.
        positions = np.searchsorted(self.classes_, labels)
        emphasis = None
        if self.class_weight == "balanced":
            totals = np.bincount(positions, weight)
            emphasis = (totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf))[positions]
        elif self.class_weight is not None:
            emphasis = compute_class_weight(self.class_weight, classes=self.classes_, y=labels)[positions]
        self._learn(x, positions, weight, emphasis, task="classify", classes=np.arange(len(self.classes_)))


class NMF(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Non-negative matrix factorisation, with the parameters and attributes of `sklearn.decomposition.NMF`.

    With `solver="mu"`, `beta_loss` may also be a formula, "lambda v, estimate: ...". `shuffle` must be False.
    `device` is "cpu", "cuda", "cuda:N" or "auto".
    """

    components_: Array

    def __init__(
        self,
        n_components: int | str | None = "auto",
        *,
        init: str | None = None,
        solver: str = "cd",
        beta_loss: str | float = "frobenius",
        tol: float = 1e-4,
        max_iter: int = 200,
        random_state: RandomState = None,
        alpha_W: float = 0.0,
        alpha_H: float | str = "same",
        l1_ratio: float = 0.0,
        verbose: int = 0,
        shuffle: bool = False,
        device: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.init = init
        self.solver = solver
        self.beta_loss = beta_loss
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.alpha_W = alpha_W
        self.alpha_H = alpha_H
        self.l1_ratio = l1_ratio
        self.verbose = verbose
        self.shuffle = shuffle
        self.device = device

    def fit(self, X: ArrayLike, y: object = None, W: ArrayLike | None = None, H: ArrayLike | None = None) -> Self:
        """Finds the components. `W` and `H` are the start for `init="custom"`."""
        self.fit_transform(X, W=W, H=H)
        return self

    def fit_transform(
        self, X: ArrayLike, y: object = None, W: ArrayLike | None = None, H: ArrayLike | None = None
    ) -> Array:
        """Finds the components, and gives the coefficients of X."""
        _require_choice("solver", self.solver, ("cd", "mu"))
        if self.solver == "cd" and self.beta_loss not in ("frobenius", 2):
            raise ValueError(f"beta_loss={self.beta_loss!r} needs solver='mu'")
        if self.shuffle:
            raise ValueError("shuffle must be False: kiln updates the components in order")
        v = self._checked(X, reset=True)
        found = _call_iterative(
            "nmf.fit",
            v=v,
            loss=str(self.beta_loss),
            solver="hals" if self.solver == "cd" else "mu",
            alpha_w=self.alpha_W,
            alpha_h=None if self.alpha_H == "same" else self.alpha_H,
            l1_ratio=self.l1_ratio,
            max_iter=self.max_iter,
            tol=self.tol,
            seed=_seed(self.random_state),
            device=self.device,
            **self._start(v.shape[1], W, H),
        )
        model = _stored(found)
        coefficients: Array = model.pop("w")
        self.components_ = model.pop("h")
        self.n_components_ = len(self.components_)
        self.reconstruction_err_ = model["error"]
        self.n_iter_ = model["iterations"]
        self._model = model
        if self.verbose:
            print(f"NMF ran {self.n_iter_} iterations. The error at the start and at each check: {model['history']}")
        return coefficients

    def transform(self, X: ArrayLike) -> Array:
        """The coefficients of X under the fitted components."""
        check_is_fitted(self, "components_")
        found = _call_iterative(
            "nmf.transform",
            model=_restored(self._model | {"h": self.components_}),
            v=self._checked(X, reset=False),
            max_iter=self.max_iter,
            tol=self.tol,
            device=self.device,
        )
        return np.array(found.w)

    def inverse_transform(self, X: ArrayLike) -> Array:
        """The data that the coefficients X stand for."""
        check_is_fitted(self, "components_")
        return np.asarray(check_array(X, accept_sparse=True) @ self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _checked(self, X: ArrayLike, reset: bool) -> Any:
        return validate_data(self, X, accept_sparse="csr", dtype=_FLOATS, ensure_non_negative=True, reset=reset)

    def _start(self, features: int, W: ArrayLike | None, H: ArrayLike | None) -> dict[str, Any]:
        _require_choice("init", self.init, (None, "random", "nndsvd", "nndsvda", "nndsvdar", "custom"))
        rank = features if self.n_components is None else self.n_components
        if rank != "auto" and not (isinstance(rank, Integral) and int(rank) > 0):
            raise ValueError(f"n_components must be a whole number above 0, 'auto' or None, not {rank!r}")
        if self.init != "custom":
            if W is not None or H is not None:
                warnings.warn("W and H are ignored unless init='custom'", RuntimeWarning, stacklevel=3)
            return {"rank": features if rank == "auto" else rank, "init": self.init}
        if W is None or H is None:
            raise ValueError("init='custom' needs both W and H")
        return {"rank": None if rank == "auto" else rank, "w": check_array(W), "h": check_array(H)}


class SparseCoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Codes in a fixed dictionary, with the parameters and attributes of `sklearn.decomposition.SparseCoder`.

    `transform_algorithm` is "omp", "mp" or "threshold"; or "lasso_cd" or "lasso_lars", both of which find the lasso's
    optimum by FISTA. `n_jobs` is the number of threads on the CPU, by default all. `device` is "cpu", "cuda", "cuda:N"
    or "auto".
    """

    def __init__(
        self,
        dictionary: ArrayLike,
        *,
        transform_algorithm: str = "omp",
        transform_n_nonzero_coefs: int | None = None,
        transform_alpha: float | None = None,
        split_sign: bool = False,
        n_jobs: int | None = None,
        positive_code: bool = False,
        transform_max_iter: int = 1000,
        device: str | None = None,
    ) -> None:
        self.dictionary = dictionary
        self.transform_algorithm = transform_algorithm
        self.transform_n_nonzero_coefs = transform_n_nonzero_coefs
        self.transform_alpha = transform_alpha
        self.split_sign = split_sign
        self.n_jobs = n_jobs
        self.positive_code = positive_code
        self.transform_max_iter = transform_max_iter
        self.device = device

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Checks X and the parameters. There is nothing to learn, and `transform` works without it."""
        self.n_components_ = len(self._checked(X, reset=True)[1])
        return self

    def transform(self, X: ArrayLike, y: object = None) -> Array:
        """A row of codes for each row of X."""
        codes = np.array(self._codes(*self._checked(X, reset=False)))
        return np.hstack((codes.clip(min=0), (-codes).clip(min=0))) if self.split_sign else codes

    def inverse_transform(self, X: ArrayLike) -> Array:
        """The signals that the codes X stand for."""
        codes = check_array(X, dtype=_FLOATS)
        if codes.shape[1] != self._n_features_out:
            raise ValueError(f"X has {codes.shape[1]} columns, but codes have {self._n_features_out}")
        signed = np.subtract(*np.hsplit(codes, 2)) if self.split_sign else codes
        return np.asarray(signed @ self._atoms(codes.dtype))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return int(np.shape(self.dictionary)[0]) * (2 if self.split_sign else 1)

    def _atoms(self, dtype: np.dtype[Any]) -> Array:
        atoms: Array = check_array(self.dictionary, dtype=dtype, input_name="dictionary")
        return atoms

    def _checked(self, X: ArrayLike, reset: bool) -> tuple[Array, Array]:
        algorithm = self.transform_algorithm
        _require_choice("transform_algorithm", algorithm, ("omp", "mp", "lasso_cd", "lasso_lars", "threshold"))
        if self.positive_code and algorithm in ("omp", "mp"):
            raise ValueError(f"positive_code needs a lasso or 'threshold', not {algorithm!r}")
        if self.transform_alpha is not None and not self.transform_alpha >= 0:
            raise ValueError(f"transform_alpha must be 0 or more, not {self.transform_alpha!r}")
        signals = validate_data(self, X, dtype=_FLOATS, reset=reset)
        atoms = self._atoms(signals.dtype)
        if atoms.shape[1] != signals.shape[1]:
            raise ValueError(f"X has {signals.shape[1]} features, but the dictionary's atoms have {atoms.shape[1]}")
        return signals, atoms

    def _codes(self, signals: Array, atoms: Array) -> Any:
        # On a GPU, `threads` would be the size of a block.
        has_threads = self.n_jobs is not None and self.device in (None, "cpu")
        threads = effective_n_jobs(self.n_jobs) if has_threads else None
        inputs: dict[str, Any] = {"signals": signals, "dictionary": atoms, "device": self.device, "threads": threads}
        if self.transform_algorithm in ("omp", "mp"):
            usual = min(max(signals.shape[1] // 10, 1), len(atoms))
            k = usual if self.transform_n_nonzero_coefs is None else self.transform_n_nonzero_coefs
            return kiln.call(f"pursuit.{self.transform_algorithm}", k=k, **inputs).codes
        alpha = 1.0 if self.transform_alpha is None else float(self.transform_alpha)
        prox = "pursuit.non_negative" if self.positive_code else "pursuit.soft"
        if self.transform_algorithm == "threshold":
            return kiln.eval(f"{prox}(signals @ dictionary.T, alpha)", alpha=alpha, **inputs)
        return _call_iterative(
            "pursuit.fista", penalty=alpha, prox=prox, max_iter=self.transform_max_iter, **inputs
        ).codes
