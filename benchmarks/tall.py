"""The five tall posteriors, written against the general `Model` interface, and their grading."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.nn import softplus
from jax.scipy import stats
from jax.scipy.special import gammaln

import ergodica as eg


@dataclass
class Posterior:
    model: eg.Model
    data: dict
    labels: dict  # for each vector parameter, the reference's name of each entry
    table: pd.DataFrame | None = None  # for the same model by formula


def design(table, numeric, factors):
    """An intercept, the numeric columns, and indicators for all but each factor's first level."""
    indicators = pd.get_dummies(table[factors], columns=factors, prefix_sep="=", drop_first=True)
    intercept = pd.Series(1.0, table.index, name="Intercept")
    columns = pd.concat([intercept, table[numeric], indicators], axis=1)
    return np.ascontiguousarray(columns.to_numpy(np.float32)), list(columns)


def normal(x, sd):
    return stats.norm.logpdf(x, scale=sd).sum()


def bernoulli(y, logit):
    return y * logit - softplus(logit)


def logistic(x, y, names):
    model = eg.Model(
        log_prior=lambda p: normal(p["b"], 2.5),
        log_likelihood=lambda p, row: bernoulli(row["y"], row["x"] @ p["b"]),
        params={"b": eg.real(len(names))},
    )
    return Posterior(model, {"x": x, "y": np.asarray(y, np.float32)}, {"b": names})


def flights(folder):
    table = pd.read_csv(folder / "tables/flights.csv.gz").dropna(subset="arr_delay")
    return table.assign(
        late=table.arr_delay > 15,
        hour=(table.hour - 13) / 5,
        distance=(table.distance - 1000) / 700,
        date=table.month.map("{:02}-".format) + table.day.map("{:02}".format),
    )


def flights_logistic(folder):
    table = flights(folder)
    x, names = design(table, ["hour", "distance"], ["carrier", "origin", "month", "dest"])
    return replace(logistic(x, table.late, names), table=table)


def covertype_logistic(folder):
    table = pd.read_csv(folder / "tables/covertype_subset.csv.gz")
    columns = table.drop(columns="Cover_Type")
    x = np.column_stack([np.ones(len(table)), columns]).astype(np.float32, order="C")
    return logistic(x, table.Cover_Type == 2, ["Intercept", *columns])


def flights_hierarchical(folder):
    table, groups = flights(folder), ["carrier", "dest", "date"]
    x = np.column_stack([np.ones(len(table)), table.hour, table.distance]).astype(np.float32)
    data = {"x": x, "y": table.late.to_numpy(np.float32)}
    labels = {"b": ["Intercept", "hour", "distance"]}
    params = {"b": eg.real(3)}
    for group in groups:
        data[group], labels[group] = pd.factorize(table[group], sort=True)
        params |= {group: eg.real(len(labels[group])), f"tau_{group}": eg.positive()}

    def log_prior(p):
        scales = {group: p[f"tau_{group}"] for group in groups}
        effects = sum(normal(p[group], tau) + normal(tau, 1.0) for group, tau in scales.items())
        return normal(p["b"], 2.5) + effects

    def log_likelihood(p, row):
        logit = row["x"] @ p["b"] + sum(p[group][row[group]] for group in groups)
        return bernoulli(row["y"], logit)

    return Posterior(eg.Model(log_prior, log_likelihood, params), data, labels)


def diamonds_student(folder):
    table = pd.read_csv(folder / "tables/diamonds.csv.gz")
    table["log_carat"] = np.log(table.carat)
    numeric = ["log_carat", "depth", "table", "x", "y", "z"]
    x, names = design(table, numeric, ["cut", "color", "clarity"])
    model = eg.Model(
        log_prior=lambda p: normal(p["b"], 10.0) + normal(p["sigma"], 1.0),
        log_likelihood=lambda p, row: stats.t.logpdf(row["y"], 4, row["x"] @ p["b"], p["sigma"]),
        params={"b": eg.real(len(names)), "sigma": eg.positive()},
    )
    return Posterior(model, {"x": x, "y": np.log(table.price.to_numpy())}, {"b": names})


def bike_negbinomial(folder):
    table = pd.read_csv(folder / "tables/bike_hour.csv.gz")
    numeric = ["yr", "workingday", "temp", "atemp", "hum", "windspeed"]
    x, names = design(table, numeric, ["season", "weathersit", "hr"])

    def log_likelihood(p, row):
        y, phi = row["y"], p["phi"]
        logit = row["x"] @ p["b"] - jnp.log(phi)
        return gammaln(y + phi) - gammaln(phi) + y * logit - (y + phi) * softplus(logit)

    model = eg.Model(
        log_prior=lambda p: normal(p["b"], 2.5) - p["phi"] / 10,
        log_likelihood=log_likelihood,
        params={"b": eg.real(len(names)), "phi": eg.positive()},
    )
    return Posterior(model, {"x": x, "y": table.cnt.to_numpy(np.float32)}, {"b": names})


POSTERIORS = {
    build.__name__: build
    for build in (
        flights_logistic,
        flights_hierarchical,
        covertype_logistic,
        diamonds_student,
        bike_negbinomial,
    )
}


def reference(folder, name):
    return json.loads((Path(folder) / "tall" / name / "reference.json").read_text())


def named_draws(posterior, draws):
    """A column of draws for each parameter, under the reference's name."""
    columns = {}
    for name, value in draws.items():
        if name not in posterior.labels:
            columns[name] = value.ravel()
        for index, label in enumerate(posterior.labels.get(name, [])):
            columns[f"{name}[{label}]"] = value[..., index].ravel()
    return pd.DataFrame(columns, dtype=np.float64)


def errors(draws, parameters):
    """For each parameter, the mean's error in reference sd, and the sd's relative error."""
    truth = pd.DataFrame(parameters).T
    draws = draws[truth.index]
    return pd.DataFrame(
        {"mean": (draws.mean() - truth["mean"]) / truth.sd, "sd": draws.std() / truth.sd - 1}
    )
