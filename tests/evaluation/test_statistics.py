from itertools import product

import numpy as np
import pandas
import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import course_utils as cu
from course_utils.analysis.study_tables import build_control_difference_table
from course_utils.display.tables import format_estimate, format_table
from course_utils.study import recorded

Z = stats.norm.ppf(0.975)


def build_pairs(gains, losses, n):
    return (
        [(True, False)] * gains + [(False, True)] * losses + [(True, True)] * (n - gains - losses)
    )


@given(st.lists(st.booleans(), min_size=1, max_size=60))
def test_a_rates_interval_follows_wilsons_formula(outcomes):
    n, p = len(outcomes), np.mean(outcomes)
    half_width = Z * np.sqrt(p * (1 - p) / n + Z**2 / (4 * n**2))
    expected = (p + Z**2 / (2 * n) + np.array([-half_width, half_width])) / (1 + Z**2 / n)
    actual = cu.rate(outcomes)
    assert [actual["low"], actual["high"]] == pytest.approx(expected, abs=1e-9)


def test_bootstrap_intervals_match_scipys_and_use_the_pairing():
    base, noise = np.random.default_rng(1).exponential(size=(2, 80))
    actual, expected = cu.mean(base), stats.bootstrap((base,), np.mean, method="percentile", rng=0)
    assert (actual["low"], actual["high"]) == pytest.approx(
        tuple(expected.confidence_interval), abs=0.02
    )
    paired = cu.ratio(zip(1.1 * base + noise / 1000, base, strict=True))
    assert 1.1 < paired["low"] < paired["high"] < 1.11


@pytest.mark.parametrize("n", [2, 3, 8, 12])
def test_intervals_of_small_samples_cover_the_true_mean_and_ratio(n):
    samples = np.random.default_rng(0).normal(size=(300, 2, n))
    means = [cu.mean(values) for values, _ in samples]
    assert 0.92 < np.mean([each["low"] < 0 < each["high"] for each in means]) < 0.99
    ratios = [cu.ratio(zip(20 + a + b, 10 + b, strict=True)) for a, b in samples]
    assert (
        np.mean([each["low"] is None or each["low"] < 2 < each["high"] for each in ratios]) > 0.92
    )


def test_two_values_get_students_interval_within_the_bounds():
    expected = stats.ttest_1samp([0.4, 0.6], 0).confidence_interval()
    actual = cu.mean([0.4, 0.6])
    assert (actual["low"], actual["high"]) == pytest.approx(tuple(expected))
    assert cu.mean([0.4, 0.6], bounds=(0, 1)) == {"value": 0.5, "low": 0, "high": 1, "n": 2}


def test_too_few_or_constant_values_have_no_interval():
    assert cu.mean([None]) == cu.rate([]) == {"value": None, "low": None, "high": None, "n": 0}
    assert cu.mean([2.0]) == {"value": 2.0, "low": None, "high": None, "n": 1}
    assert format_estimate(cu.mean([0.1] * 12)) == "0.10 [no interval]"
    assert cu.mean([0.0] * 12, (0, np.inf))["low"] is cu.ratio([(2.2, 2), (3.3, 3)])["low"] is None


@pytest.mark.parametrize("n", [2, 12])
def test_pairs_that_all_agree_prove_little(n):
    limit = Z**2 / (n + Z**2)
    expected = pytest.approx({"value": 0, "low": -limit, "high": limit, "n": n})
    assert cu.rate_difference(build_pairs(0, 0, n)) == expected
    assert cu.mean(np.zeros(n)) == expected


@given(st.integers(0, 15), st.integers(0, 15), st.integers(1, 30))
def test_a_paired_limit_is_where_the_score_test_rejects(gains, losses, ties):
    """The constrained maximum likelihood is found numerically here, not by the closed form."""
    n, counts = gains + losses + ties, (gains, losses, ties)
    estimate = cu.rate_difference(build_pairs(gains, losses, n))
    assert estimate["low"] < estimate["value"] < estimate["high"]
    for limit in (estimate["low"], estimate["high"]):
        loss_probability = optimize.minimize_scalar(
            lambda q, d=limit: -np.dot(counts, np.log([q + d, q, 1 - 2 * q - d])),
            bounds=(max(0, -limit), (1 - limit) / 2),
            options={"xatol": 1e-10},
        ).x
        variance = n * (2 * loss_probability + limit - limit**2)
        assert abs(gains - losses - n * limit) / np.sqrt(variance) == pytest.approx(Z, abs=1e-3)


@pytest.mark.parametrize("n", [2, 12, 30])
def test_paired_intervals_cover_the_true_difference_in_simulation(n):
    rng, coverages = np.random.default_rng(0), []
    for gain, loss in product((0, 0.02, 0.1, 0.3, 0.5), repeat=2):
        draws = rng.multinomial(n, [gain, loss, 1 - gain - loss], size=4000)
        outcomes, frequencies = np.unique(draws, axis=0, return_counts=True)
        estimates = [cu.rate_difference(build_pairs(*counts[:2], n)) for counts in outcomes]
        is_covered = [each["low"] <= gain - loss <= each["high"] for each in estimates]
        coverages.append(np.average(is_covered, weights=frequencies))
    assert min(coverages) > 0.9 and np.mean(coverages) > 0.95


@pytest.mark.parametrize("missing", [None, float("nan"), np.float32("nan"), pandas.NA])
def test_missing_values_are_skipped(missing):
    assert cu.mean([0.2, missing, 0.6]) == cu.mean([0.2, 0.6])
    assert cu.rate([True, missing]) == cu.mean([True, missing]) == cu.rate([True])
    assert cu.ratio([(1, 2), (missing, 5), (7, missing)]) == cu.ratio([(1, 2)])
    assert cu.rate_difference([(True, False), (True, missing)])["n"] == 1


def test_a_tables_column_with_missing_values_has_pandas_mean():
    table = cu.recorded("mgsm-de").table
    for estimate, column in [(cu.mean, table.attricot_drop), (cu.rate, table.attricot_flipped)]:
        assert column.isna().any()
        actual = estimate(column)
        assert (actual["value"], actual["n"]) == pytest.approx((column.mean(), column.count()))


def test_values_that_have_no_rate_or_mean_are_refused():
    with pytest.raises(cu.CourseError, match="For numbers, use mean"):
        cu.rate([0.5])
    with pytest.raises(cu.CourseError, match="infinite"):
        cu.mean([1.5, np.inf])


@pytest.mark.parametrize("directory", ["data/recorded", "tests/cases/recorded-version-1"])
def test_no_recorded_run_reports_a_paired_rate_with_zero_width(directory, monkeypatch):
    monkeypatch.setattr(recorded, "RECORDED_DIRECTORY", ROOT / directory)
    assert cu.recordings()
    for name, model in cu.recordings():
        study = cu.recorded(name, model)
        assert "0% [0%, 0%]" not in str(
            format_table(build_control_difference_table(study.summary["right"]))
        )
        right = study.table.query("correct == True and n_steps > 0")
        expected = cu.rate_difference(
            zip(right.attricot_flipped, right.recency_flipped, strict=True)
        )
        assert study.summary["right"]["removal"]["attricot"]["flipped_over_recency"] == expected
