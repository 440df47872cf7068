"""The CPU kernels for linear layers, against a product in float64."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from course_utils.models.linear_kernels import apply_blocked_linear, apply_linear_on_onednn

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
KERNELS = pytest.mark.parametrize("kernel", [apply_linear_on_onednn, apply_blocked_linear])


@KERNELS
@given(
    row_count=st.integers(1, 100),
    output_count=st.sampled_from([64, 100, 256]),
    has_bias=st.booleans(),
    is_contiguous=st.booleans(),
)
def test_kernel_matches_float64(kernel, row_count, output_count, has_bias, is_contiguous):
    torch.manual_seed(row_count)
    layer = torch.nn.Linear(768, output_count, bias=has_bias)
    inputs = torch.randn(2, row_count, 768) if is_contiguous else torch.randn(768, row_count).T
    with torch.inference_mode():
        actual = kernel(layer, inputs)
        expected = inputs.double() @ layer.weight.double().T + (layer.bias if has_bias else 0)
    assert actual.is_contiguous()
    torch.testing.assert_close(actual, expected.float(), atol=1e-5, rtol=0)


@KERNELS
def test_kernel_keeps_the_gradient_of_its_inputs(kernel):
    layer, inputs = torch.nn.Linear(768, 1024), torch.randn(8, 768, requires_grad=True)
    (gradient,) = torch.autograd.grad(kernel(layer, inputs).sum(), inputs)
    torch.testing.assert_close(gradient, layer.weight.sum(dim=0).expand(8, -1))
