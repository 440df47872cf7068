import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from course_utils.attribution.path_integral import MAX_POINT_COUNT, integrate_adaptively

FLOAT32_EPSILON, BFLOAT16_EPSILON = 2**-23, 2**-7


def build_sigmoid_path(heights, centers, width=0.005, noise=0.0):
    """Return a path on which token i adds `heights[i]` to the target, near α = `centers[i]`."""
    rng = np.random.default_rng(0)

    def evaluate(alphas):
        sigmoids = expit((alphas[:, None] - centers) / width)
        values = sigmoids @ heights + rng.uniform(-noise, noise, len(alphas))
        return values, sigmoids * (1 - sigmoids) * heights / width

    return evaluate


@given(st.integers(0, 9999))
def test_narrow_transitions_are_credited_to_their_tokens(seed):
    rng = np.random.default_rng(seed)
    heights, centers = rng.uniform(0.5, 3, 3), rng.uniform(0.1, 0.9, 3)
    integral = integrate_adaptively(build_sigmoid_path(heights, centers), FLOAT32_EPSILON)
    assert integral.has_converged and abs(integral.error) <= 0.05 * heights.sum()
    assert np.abs(integral.scores - heights).sum() <= 0.1 * heights.sum()


def test_errors_that_cancel_to_a_difference_of_zero_are_refined():
    """The first grid sees neither transition, and its total error is 0."""
    heights = np.array([1.0, -1.0])
    path = build_sigmoid_path(heights, np.array([0.3, 0.7]), width=0.002)
    integral = integrate_adaptively(path, FLOAT32_EPSILON)
    assert integral.has_converged and integral.point_count < 80
    assert integral.scores == pytest.approx(heights, abs=0.03)


def test_a_smooth_path_needs_no_more_points():
    path = build_sigmoid_path(np.array([2.0]), np.array([0.5]), width=0.2)
    assert integrate_adaptively(path, FLOAT32_EPSILON).point_count == 9


def test_rounding_errors_are_not_refined_and_other_noise_stops_at_the_limit():
    path = build_sigmoid_path(np.array([1.0]), np.array([0.6]), width=0.01, noise=0.02)
    integral = integrate_adaptively(path, BFLOAT16_EPSILON)
    assert integral.has_converged and integral.point_count < 40
    assert integral.scores == pytest.approx([1], abs=0.1)
    integral = integrate_adaptively(path, FLOAT32_EPSILON)
    assert (integral.has_converged, integral.point_count) == (False, MAX_POINT_COUNT)
