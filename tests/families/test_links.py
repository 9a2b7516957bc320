"""Each link against SciPy's distribution function, far into the tails and in float32."""

import numpy as np
import pytest
from scipy import stats

from ergodica.errors import SettingError
from ergodica.families.catalogue import FAMILIES, composed, find_family
from ergodica.families.known import Known

LATENT = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}
ETA = np.float32([-90, -30, -2, 0, 0.5, 3, 30])

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def log_densities(family, responses, eta, aux=()):
    y, aux = np.float32(responses)[:, None], np.float32(aux).reshape(-1, 1) + 0 * eta
    return family.log_density(y, Known(), eta + np.zeros((1, len(y), 1), "f4"), aux)


@pytest.mark.parametrize("link", LATENT)
def test_an_events_chance_is_the_links_distribution_function(link):
    family, eta = composed(FAMILIES["bernoulli"], link), ETA.astype(float)
    expected = [LATENT[link].logsf(eta), LATENT[link].logcdf(eta)]
    np.testing.assert_allclose(log_densities(family, [0, 1], ETA), expected, 1e-5, 1e-30)
    np.testing.assert_allclose(family.mean(Known(), eta[None], []), LATENT[link].cdf(eta), 1e-9)


@pytest.mark.parametrize("link", LATENT)
def test_ordinal_levels_lie_between_the_cutpoints(link):
    family, eta, latent = composed(FAMILIES["ordinal"], link), ETA[1:].astype(float), LATENT[link]
    middle = np.where(
        eta > 0,
        latent.logcdf(1.5 - eta)
        + np.log1p(-np.exp(latent.logcdf(-eta) - latent.logcdf(1.5 - eta))),
        latent.logsf(-eta) + np.log1p(-np.exp(latent.logsf(1.5 - eta) - latent.logsf(-eta))),
    )
    expected = np.array([latent.logcdf(-eta), middle, latent.logsf(1.5 - eta)])
    np.testing.assert_allclose(
        log_densities(family, [0, 1, 2], ETA[1:], [1.5]), expected, 1e-5, 1e-6
    )
    found = family.probabilities(eta[None, None], 1.5 + 0 * eta[None])[:, 0]
    np.testing.assert_allclose(found, np.exp(expected), atol=1e-12)


@pytest.mark.parametrize(
    ("name", "link", "eta", "expected"),
    [
        (
            "bernoulli",
            "log",
            [-80, -1, -1e-6],
            lambda y, eta: stats.bernoulli.logpmf(y, np.exp(eta)),
        ),
        ("bernoulli", "identity", [1e-20, 0.3, 0.99], stats.bernoulli.logpmf),
        ("poisson", "identity", [1e-20, 2, 1e4], stats.poisson.logpmf),
        ("gaussian", "log", [-50, 0, 9], lambda y, eta: stats.norm.logpdf(y, np.exp(eta), 2)),
    ],
)
def test_the_log_and_identity_links(name, link, eta, expected):
    found = log_densities(composed(FAMILIES[name], link), [0, 1], eta := np.float32(eta), [2])
    np.testing.assert_allclose(found, expected(np.c_[[0, 1]], eta.astype(float)), 1e-5, 1e-7)


@pytest.mark.parametrize(
    ("name", "link", "eta", "mean"),
    [
        ("bernoulli", "log", 0.1, 1),
        ("bernoulli", "identity", 1.1, 1),
        ("hurdle_poisson", "identity", -1, 0.5),
    ],
)
def test_an_impossible_mean_has_no_density_and_is_cut_in_predictions(name, link, eta, mean):
    family, y = composed(FAMILIES[name], link), np.c_[[0.0, 1.0]]
    given = Known(), np.full((1, 2, 1), float(eta)), np.ones((len(family.parameters), 1))
    assert np.isnan(family.log_density(y, *given)).all()
    assert np.isnan(family.slopes(y, *given)[0]).all()
    np.testing.assert_allclose(family.mean(*given), mean)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("weibull()", 'Write family="weibull", with no brackets'),
        ('binomial(link = "probit")', 'Write family="binomial", link="probit"'),
        ("brms::cumulative('probit')", 'Write family="ordinal", link="probit"'),
        ("Gamma(link=log)", 'Write family="gamma", link="log"'),
        ("nbinom2", "Did you mean negbinomial"),
        ("zero-inflated poisson", "Did you mean zero_inflated_poisson"),
        ("ZINB", "Did you mean zero_inflated_negbinomial"),
        ("zero_inflated_beta", r"Fit beta to the rows between 0 and 1"),
        ("zero_inflated_binomial", "The nearest is beta_binomial"),
        ("cox", "For times, use weibull"),
        ("probit", 'Write family="bernoulli", link="probit"'),
        ("von_mises", "Nothing here stands in for it"),
    ],
)
def test_other_spellings_of_families_get_ours(name, message):
    with pytest.raises(SettingError, match=message):
        find_family(name)


@pytest.mark.parametrize(
    ("name", "link", "message"),
    [
        ("gamma", "inverse", "no link 'inverse'. Its link is log, or else identity"),
        ("lognormal", "log", "already add up to the mean of log"),
        ("categorical", "probit", r"Its link is logit\."),
    ],
)
def test_a_link_that_a_family_lacks_gets_those_that_it_has(name, link, message):
    with pytest.raises(SettingError, match=message):
        composed(FAMILIES[name], link)
