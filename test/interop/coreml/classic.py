"""Linear models, trees and pipelines, against the scikit-learn models that they are converted from."""

import coremltools as ct
import numpy as np
from sklearn import ensemble, linear_model, preprocessing, tree
from sklearn.feature_extraction import DictVectorizer
from sklearn.pipeline import make_pipeline


def write(add):
    x = np.random.normal(size=(200, 4)).round(2)
    x[:, 3] = np.random.randint(3, size=200)
    y = x[:, 0] * 2 - x[:, 1] ** 2 + x[:, 3]
    names = list("abcd")
    labels = np.array(["low", "middle", "high"])[np.digitize(y, [-1, 1])]
    rows = x[:8] + [0.001, 0.001, 0.001, 0]

    def check(model, target, given=x, tried=rows, features=names):
        model.fit(given, target)
        converted = ct.converters.sklearn.convert(model, features, None if hasattr(model, "predict_proba") else "y")
        runs = []
        for row in tried:
            inputs = dict(zip(features, row)) if features is names else {features: row}
            outputs = {converted.get_spec().description.predictedFeatureName: model.predict([row])[0]}
            if hasattr(model, "predict_proba"):
                outputs["classProbability"] = dict(zip(model.classes_, model.predict_proba([row])[0]))
            runs.append((inputs, outputs))
        add(" ".join(str(model).split())[:90], converted, runs, 1e-6)

    for model in [
        linear_model.LinearRegression(),
        tree.DecisionTreeRegressor(),
        ensemble.RandomForestRegressor(5),
        ensemble.GradientBoostingRegressor(n_estimators=5),
        make_pipeline(preprocessing.StandardScaler(), preprocessing.Normalizer(), linear_model.Ridge()),
    ]:
        check(model, y)
    for target in [labels, (y > 0).astype(int)]:
        check(linear_model.LogisticRegression(multi_class="ovr"), target)
        check(ensemble.RandomForestClassifier(5, max_depth=3), target)
        check(ensemble.GradientBoostingClassifier(n_estimators=5), target)
    counts = [dict(zip(names[: 1 + i % 4], row)) for i, row in enumerate(x)]
    check(
        make_pipeline(DictVectorizer(), linear_model.LinearRegression()),
        y,
        counts,
        [*counts[:4], {"a": 1.0, "new": 5.0}],
        "counts",
    )
