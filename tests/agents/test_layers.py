import numpy as np
import pytest
import torch
from torch.nn.functional import pad, unfold

from agents.layers.distance import FixedPoint
from agents.layers.value_iteration import ValueIteration
from agents.planners.patches import distinct_patches

SHAPES = [(3, 8, 8), (2, 5, 19), (2, 33, 4), (1, 1, 7), (40, 16, 16)]


def value_iteration(shape, rewards=2, channels=10, steps=9):
    torch.manual_seed(0)
    cells = np.random.default_rng(0).integers(np.prod(shape), size=60)
    inputs = (
        torch.randn(*shape, rewards),
        torch.randn(channels, rewards, 3, 3),
        torch.randn(channels, 1, 3, 3) / 5,
    )
    return ValueIteration(shape, cells, steps), [one.requires_grad_() for one in inputs]


def fixed_point(shape, moves=8):
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    kinds, cells = (
        rng.integers(50, size=shape, dtype=np.int32),
        rng.integers(np.prod(shape), size=60),
    )
    costs = (torch.randn(50, moves + 1).double() + 3 * torch.eye(moves + 1)[-1]).exp()
    return FixedPoint(kinds, cells), [costs.requires_grad_()]


def assert_kernel_equals_definition(op, inputs):
    fast, plain = op(*inputs), op.definition(*inputs)
    assert type(fast.grad_fn).__name__ == "_KernelBackward"
    torch.testing.assert_close(fast, plain, rtol=1e-5, atol=1e-5)
    weights = torch.randn_like(fast)
    for ours, theirs in zip(
        *(torch.autograd.grad(y, inputs, weights) for y in (fast, plain)), strict=True
    ):
        torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=1e-5 * theirs.abs().max().item())


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("sizes", [(1, 10, 9), (3, 5, 1), (2, 18, 4)])
def test_value_iteration(shape, sizes):
    assert_kernel_equals_definition(*value_iteration(shape, *sizes))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("moves", [4, 8])
def test_fixed_point(shape, moves):
    assert_kernel_equals_definition(*fixed_point(shape, moves))


def test_value_iteration_by_hand():
    """One channel looks east, and halves what it finds there."""
    on_reward, on_value = torch.zeros(2, 1, 1, 3, 3)
    on_reward[0, 0, 1, 1], on_value[0, 0, 1, 2] = 1, 0.5
    reward = torch.tensor([0.0, 0, 0, 8]).view(1, 1, 4, 1)
    assert ValueIteration((1, 1, 4), np.arange(4), 2)(reward, on_reward, on_value)[
        :, 0
    ].tolist() == [0, 2, 4, 8]


def test_fixed_point_by_hand():
    costs = torch.tensor([[2, 2, 2, 2, 100], [2, 2, 2, 2, 1]], dtype=torch.float64)
    result = FixedPoint(np.array([[[0, 0, 1]]], np.int32), np.arange(3))(costs)
    assert result[:, -1].tolist() == [5, 3, 1]
    assert result[1, [1, 3]].tolist() == [0, 4]


@pytest.mark.parametrize("build", [value_iteration, fixed_point])
def test_second_derivatives(build):
    op, inputs = build((2, 5, 6))

    def curvature(function):
        (slope,) = torch.autograd.grad(
            function(*inputs).tanh().square().sum(), inputs[-1], create_graph=True
        )
        return torch.autograd.grad(slope.square().sum(), inputs[-1])[0]

    assert curvature(op).abs().max() > 0
    torch.testing.assert_close(curvature(op), curvature(op.definition), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("build", [value_iteration, fixed_point])
def test_threads_change_no_bit(build):
    before, results = torch.get_num_threads(), []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        op, inputs = build((40, 16, 16))
        output = op(*inputs)
        results.append([output, *torch.autograd.grad(output.sum(), inputs)])
        assert torch.get_num_threads() == threads
    torch.set_num_threads(before)
    assert all(map(torch.equal, *results))


@pytest.mark.parametrize("planes", [2, 4, 7])
def test_patches_are_those_of_a_convolution(planes):
    maps = (np.random.default_rng(0).random((3, planes, 9, 14)) < 0.1).astype(np.int8)
    patches, kinds = distinct_patches(maps)
    padded = pad(torch.tensor(maps).float(), (1, 1, 1, 1))
    padded[:, 0, [0, -1]] = padded[:, 0, :, [0, -1]] = 1
    assert np.array_equal(patches[kinds].reshape(3, 9 * 14, -1), unfold(padded, 3).transpose(1, 2))
    assert len(np.unique(patches, axis=0)) == len(patches)
