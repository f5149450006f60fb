"""Models of scikit-learn, LightGBM and XGBoost, as their converters export them by default.

Each is trained on seeded data the first time that it is asked for, and kept in the cache.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.models.cache import cached

FEATURES, CATEGORIES = 30, 12
# The first three features are the categorical ones, where there are any.
CATEGORICAL = [0, 1, 2]

Rows = NDArray[np.float32]


def number(x: Rows, rng: np.random.Generator) -> NDArray[Any]:
    """What there is to learn: slopes, a few interactions and noise."""
    x = np.nan_to_num(x)
    slopes = np.cos(np.arange(FEATURES)) / 3
    bends = np.sin(2 * x[:, 0]) * x[:, 3] + np.cos(3 * x[:, 1]) + x[:, 4] * (x[:, 5] > 0)
    return np.asarray(x[:, 3:] @ slopes[3:] + bends + rng.normal(0, 0.5, len(x)))


def classes(*labels: object) -> Callable[[Rows, np.random.Generator], NDArray[Any]]:
    def of(x: Rows, rng: np.random.Generator) -> NDArray[Any]:
        y = number(x, rng)
        ranks = y.argsort().argsort() * len(labels) // len(y)
        return np.asarray(np.array(labels)[ranks])

    return of


TWO, FIVE, NAMES = classes(0, 1), classes(*range(5)), classes("low", "middling", "high")


@dataclass(frozen=True)
class Classical:
    estimator: Callable[[], Any]
    target: Callable[[Rows, np.random.Generator], NDArray[Any]]
    samples: int = 1000
    has_gaps: bool = False
    has_categories: bool = False

    def rows(self, count: int, rng: np.random.Generator) -> Rows:
        x = rng.standard_normal((count, FEATURES), np.float32)
        if self.has_gaps:
            x[rng.random(x.shape) < 0.1] = np.nan
        if self.has_categories:
            x[:, CATEGORICAL] = rng.integers(CATEGORIES, size=(count, len(CATEGORICAL)))
        return x


def _new(path: str, *arguments: object, **options: object) -> Callable[[], Any]:
    """The library is imported only if the model has to be trained."""
    module, _, name = path.rpartition(".")

    def make() -> Any:
        given = [part() if callable(part) else part for part in arguments]
        return getattr(importlib.import_module(module), name)(*given, **options)

    return make


def _sk(path: str, *arguments: object, **options: object) -> Callable[[], Any]:
    return _new(f"sklearn.{path}", *arguments, **options)


def _pipeline(*steps: Callable[[], Any]) -> Callable[[], Any]:
    return _sk("pipeline.make_pipeline", *steps)


def _lightgbm(kind: str, **options: object) -> Callable[[], Any]:
    return _new(f"lightgbm.LGBM{kind}", verbose=-1, n_jobs=1, **options)


def _xgboost(kind: str, **options: object) -> Callable[[], Any]:
    return _new(f"xgboost.XGB{kind}", n_jobs=1, **options)


def _encoded() -> Any:
    step = (_sk("preprocessing.OneHotEncoder", handle_unknown="ignore")(), CATEGORICAL)
    return _sk("compose.make_column_transformer", step, remainder="passthrough")()


_LOGISTIC = _sk("linear_model.LogisticRegression")
_SCALER = _sk("preprocessing.StandardScaler")
_MANY = 10_000

MODELS = {
    "logistic": Classical(_LOGISTIC, TWO),
    "logistic-names": Classical(_LOGISTIC, NAMES),
    "ridge": Classical(_sk("linear_model.Ridge"), number),
    "ridge-classes": Classical(_sk("linear_model.RidgeClassifier"), FIVE),
    "linear-svc": Classical(_sk("svm.LinearSVC"), NAMES),
    "svc": Classical(_sk("svm.SVC"), TWO),
    "svc-names": Classical(_sk("svm.SVC"), NAMES),
    "svc-probabilities": Classical(_sk("svm.SVC", probability=True, random_state=0), FIVE),
    "svr": Classical(_sk("svm.SVR"), number),
    "mlp": Classical(_sk("neural_network.MLPClassifier", random_state=0), TWO),
    "mlp-names": Classical(_sk("neural_network.MLPClassifier", random_state=0), NAMES),
    "naive-bayes": Classical(_sk("naive_bayes.GaussianNB"), NAMES),
    "neighbours": Classical(_sk("neighbors.KNeighborsClassifier"), FIVE, 200),
    "scaler-pipeline": Classical(_pipeline(_SCALER, _LOGISTIC), FIVE),
    "imputer-pipeline": Classical(
        _pipeline(_sk("impute.SimpleImputer"), _sk("preprocessing.Normalizer"), _LOGISTIC),
        TWO,
        has_gaps=True,
    ),
    "encoder-pipeline": Classical(_pipeline(_encoded, _LOGISTIC), TWO, has_categories=True),
    "tree": Classical(_sk("tree.DecisionTreeClassifier", random_state=0), NAMES),
    "forest": Classical(_sk("ensemble.RandomForestClassifier", random_state=0), TWO, _MANY),
    "forest-names": Classical(_sk("ensemble.RandomForestClassifier", random_state=0), NAMES, 5000),
    "forest-number": Classical(_sk("ensemble.RandomForestRegressor", random_state=0), number, 5000),
    "boosting": Classical(_sk("ensemble.GradientBoostingClassifier", random_state=0), TWO),
    "lightgbm": Classical(_lightgbm("Classifier"), TWO, _MANY),
    "lightgbm-names": Classical(_lightgbm("Classifier"), NAMES, _MANY),
    "lightgbm-gaps": Classical(_lightgbm("Regressor"), number, _MANY, has_gaps=True),
    "lightgbm-categories": Classical(_lightgbm("Regressor"), number, _MANY, has_categories=True),
    "lightgbm-1000": Classical(_lightgbm("Regressor", n_estimators=1000), number, _MANY),
    "xgboost": Classical(_xgboost("Classifier"), TWO, _MANY),
    "xgboost-classes": Classical(_xgboost("Classifier"), FIVE, _MANY),
    "xgboost-gaps": Classical(_xgboost("Regressor"), number, _MANY, has_gaps=True),
    "xgboost-1000": Classical(_xgboost("Regressor", n_estimators=1000), number, _MANY),
}


def _export(model: Classical) -> Any:
    import onnxmltools
    import skl2onnx
    from onnxmltools.convert.common.data_types import FloatTensorType

    rng = np.random.default_rng(0)
    x = model.rows(model.samples, rng)
    y, estimator = model.target(x, rng), model.estimator()
    library = type(estimator).__module__.partition(".")[0]
    if library == "sklearn":
        return skl2onnx.to_onnx(estimator.fit(x, y), x[:1])
    estimator.fit(x, y, **({"categorical_feature": CATEGORICAL} if model.has_categories else {}))
    convert = getattr(onnxmltools, f"convert_{library}")
    return convert(estimator, initial_types=[("X", FloatTensorType([None, FEATURES]))])


def classical_path(name: str) -> Path:
    def write(path: Path) -> None:
        path.write_bytes(_export(MODELS[name]).SerializeToString())

    return cached(f"classical-{name}.onnx", write)
