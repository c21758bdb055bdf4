"""Encoders are invertible, and their written-out derivatives are the true ones."""

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from neuromvica.core import spline
from neuromvica.core.encoder import Encoder
from neuromvica.core.flow import Flow, inverse_by_products

QUICK = settings(max_examples=20, deadline=None, derandomize=True)
SEEDS, WIDTHS, DEPTHS = st.integers(0, 10**6), st.integers(1, 5), st.integers(0, 4)


def random_encoder(seed, k, blocks):
    torch.manual_seed(seed)
    axes = torch.linalg.qr(torch.randn(blocks + 1, 2, k, k).double())[0]
    gains = torch.rand(blocks + 1, 2, k, 1).double() + 0.5
    return Encoder(
        axes * gains, gains - 1, torch.randn(blocks, 2, k, spline.CELLS + 1).double() / 2
    )


@QUICK
@given(SEEDS, WIDTHS, DEPTHS)
def test_decoding_undoes_encoding_within_and_beyond_the_knots(seed, k, blocks):
    encoder, values = random_encoder(seed, k, blocks), 5 * torch.randn(2, 300, k).double()
    torch.testing.assert_close(encoder.decode(encoder.encode(values)), values)


@QUICK
@given(SEEDS, WIDTHS, DEPTHS, DEPTHS)
def test_a_joined_chain_is_one_encoder_after_the_other(seed, k, first, second):
    a, b = random_encoder(seed, k, first), random_encoder(seed + 1, k, second)
    values = torch.randn(2, 50, k).double()
    torch.testing.assert_close(a.then(b).encode(values), b.encode(a.encode(values)))


def test_the_gradient_of_a_chain_matches_finite_differences(device):
    encoder = random_encoder(0, 2, 2)
    parts = [3 * torch.randn(2, 6, 2).double(), *vars(encoder).values()]
    assert torch.autograd.gradcheck(
        lambda values, *rest: Encoder(*rest).encode_with_slopes(values),
        [part.to(device, copy=True).requires_grad_() for part in parts],
    )


def test_a_flow_has_the_gradient_of_its_whole_change_of_volume(device):
    flow = Flow(random_encoder(1, 3, 3).to(device))
    for parameter in flow.parameters:
        parameter.data.normal_(0, 0.1)
    encoder, volume = flow.current()
    true = torch.linalg.slogdet(encoder.matrices)[1].sum()
    torch.testing.assert_close(*(torch.autograd.grad(x, flow.turns) for x in (true, volume.sum())))


def test_the_log_slopes_complete_an_encoders_change_of_volume():
    encoder, point = random_encoder(1, 3, 3), torch.randn(2, 1, 3).double()
    steps = 1e-6 * torch.eye(3).double()
    jacobian = (encoder.encode(point + steps) - encoder.encode(point - steps)) / 2e-6
    fixed = torch.linalg.slogdet(encoder.matrices)[1].sum(0)
    claimed = fixed + encoder.encode_with_slopes(point)[1].sum((1, 2))
    torch.testing.assert_close(claimed, torch.linalg.slogdet(jacobian)[1], atol=1e-5, rtol=0)


@QUICK
@given(SEEDS, st.integers(1, 64), st.floats(0, 3))
def test_products_alone_invert_ill_conditioned_matrices(seed, k, digits):
    torch.manual_seed(seed)
    left, right = torch.linalg.qr(torch.randn(2, 3, k, k))[0]
    matrices = left * torch.logspace(1, 1 - digits, k) @ right
    error = inverse_by_products(matrices) @ matrices - torch.eye(k)
    assert error.abs().max() < 1e-5 + 1e-6 * 10**digits


@QUICK
@given(SEEDS, st.integers(-20, 20))
def test_exact_sums_are_right_and_the_same_in_any_order(seed, exponent):
    torch.manual_seed(seed)
    values, cells = torch.randn(3, 500) ** 5 * 10.0**exponent, torch.randint(4, (3, 500))
    values[0], values[1], cells[1] = 0, values[1, 0].item(), 0
    sums, order = spline.exact_sums(values, cells), torch.randperm(500)
    assert torch.equal(sums, spline.exact_sums(values[:, order], cells[:, order]))
    true = torch.zeros_like(sums).double().scatter_add_(1, cells, values.double())
    torch.testing.assert_close(sums.double(), true, rtol=1e-6, atol=1e-4 * 10.0**exponent)


def test_the_mean_jacobian_is_the_decoders_mean_response_to_a_nudge():
    encoder, points = random_encoder(2, 3, 2), torch.randn(2, 40, 3).double()
    nudge = torch.tensor([0, 1e-6, 0]).double()
    response = (encoder.decode(points + nudge) - encoder.decode(points - nudge)).mean(1) / 2e-6
    torch.testing.assert_close(encoder.mean_jacobian(points, 2)[:, 1], response, atol=1e-5, rtol=0)
