"""Regression models of how far a schedule's cycles are from its rough count."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from cotune.software_tuning.features import Features

MODELS = ("forest", "svr", "linear", "mlp")


def predict(
    model: str,
    known: Sequence[Features],
    targets: Sequence[float],
    weights: Sequence[float],
    unknown: Sequence[Features],
    seed: int,
) -> np.ndarray:
    """Fits a new model each time, so that nothing is ever loaded but the trials themselves."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.preprocessing import StandardScaler

    table = DictVectorizer(sparse=False).fit_transform([*known, *unknown])
    table = StandardScaler().fit_transform(table)
    regressor = _regressor(model, seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        regressor.fit(table[: len(known)], targets, sample_weight=np.array(weights))
    return regressor.predict(table[len(known) :])


def _regressor(model: str, seed: int) -> Any:
    from sklearn import ensemble, linear_model, neural_network, svm

    if model == "forest":
        return ensemble.RandomForestRegressor(40, max_features=0.4, random_state=seed)
    if model == "svr":
        return svm.SVR(C=0.1, epsilon=0.005)
    if model == "linear":
        return linear_model.Ridge(10)
    return neural_network.MLPRegressor(
        hidden_layer_sizes=(32,), solver="lbfgs", alpha=0.1, max_iter=100, random_state=seed
    )
