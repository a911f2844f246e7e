import math

import numba
import numpy as np
import pytest
import torch
from scipy.sparse import lil_matrix
from scipy.sparse.csgraph import dijkstra
from torch.nn.functional import conv2d

from agents.layers import (
    ValueIteration,
    advantages,
    distance,
    distance_map,
    lanes,
    value_iteration,
)
from gridnav_env.dynamics.motion import MOTIONS
from tests.worlds import STEPS

SHAPES = [(3, 8, 8), (2, 5, 19), (2, 33, 4), (1, 1, 7), (40, 16, 16)]
INF = math.inf


def vi_case(shape, rewards=2, channels=10, steps=9, poses=1, reads=60):
    """The kernel, its definition and their arguments."""
    torch.manual_seed(0)
    table, kinds = torch.randn(500, rewards), torch.randint(500, shape, dtype=torch.int32)
    on_reward = torch.randn(poses * channels, rewards, 9)
    on_value = torch.randn(poses * channels, poses, 9) / (5 * poses)
    states = torch.randint(math.prod(shape) * poses, (reads,))
    weights = on_reward.requires_grad_(), on_value.requires_grad_()
    arguments = table.requires_grad_(), kinds, *weights, states, steps
    return value_iteration.q_values, value_iteration.definition, arguments


def distance_case(shape, moves=8, weighted=True):
    torch.manual_seed(0)
    motion = MOTIONS[moves]
    stopping = 3 * torch.eye(motion.actions + 1)[-1]
    costs = (torch.randn(50, motion.poses, motion.actions + 1).double() + stopping).exp()
    ground = torch.rand(shape if weighted else (0, 0, 0)).double() + 0.5
    kinds = torch.randint(50, shape, dtype=torch.int32)
    arguments = costs.requires_grad_(), kinds, ground.requires_grad_(weighted), motion.table
    return lambda *a: distance.distances(*a[:2], a[3], a[2]), distance.definition, arguments


def advantage_case(shape, moves=8):
    _, _, (costs, kinds, _, table) = distance_case(shape, moves, weighted=False)
    settled = distance.distances(costs, kinds, table).detach().requires_grad_()
    states = torch.randint(settled.numel(), (60,))
    return advantages.advantages, advantages.definition, (costs, kinds, settled, states, table)


CASES = [vi_case, distance_case, advantage_case]


def learned(arguments):
    return [one for one in arguments if torch.is_tensor(one) and one.requires_grad]


def assert_kernel_equals_definition(kernel, definition, arguments):
    fast, plain = kernel(*arguments), definition(*arguments)
    assert "gridnav" in type(fast.grad_fn).__name__ and "gridnav" not in str(plain.grad_fn)
    torch.testing.assert_close(fast, plain, rtol=1e-5, atol=1e-5)
    for share in (1, 0.1):  # The kernels pass over what has no gradient.
        weights = torch.randn_like(fast) * (torch.rand_like(fast) < share)
        found = (
            torch.autograd.grad(one, learned(arguments), weights, True) for one in (fast, plain)
        )
        for ours, theirs in zip(*found, strict=True):
            tolerance = 1e-5 * theirs.abs().max().item()
            torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=tolerance)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("sizes", [(1, 10, 9), (3, 5, 1), (2, 18, 4), (2, 3, 5, 4)])
@pytest.mark.parametrize("kept", [0, 2**22])
def test_value_iteration_kernel(shape, sizes, kept, monkeypatch):
    monkeypatch.setattr(value_iteration, "_KEPT_VALUES", kept)
    monkeypatch.setattr(value_iteration, "_REMADE_VALUES", kept)
    for reads in (60, 2):
        assert_kernel_equals_definition(*vi_case(shape, *sizes, reads=reads))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("moves", MOTIONS)
def test_distance_kernels(shape, moves):
    for weighted in (False, True):
        assert_kernel_equals_definition(*distance_case(shape, moves, weighted))
    assert_kernel_equals_definition(*advantage_case(shape, moves))


@pytest.mark.parametrize("case", CASES)
def test_second_derivatives(case):
    kernel, definition, arguments = case((2, 5, 6))
    weights = learned(arguments)[0]

    def curvature(function):
        loss = (function(*arguments) / 4).tanh().square().sum()
        (slope,) = torch.autograd.grad(loss, weights, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), weights)[0]

    assert curvature(kernel).abs().max() > 0
    torch.testing.assert_close(curvature(kernel), curvature(definition), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("case", CASES)
def test_forward_mode_agrees_with_reverse_mode(case):
    kernel, _, (weights, *rest) = case((2, 5, 6))
    tangent, (gradient,) = (
        torch.randn_like(weights),
        torch.autograd.grad(kernel(weights, *rest).sum(), weights),
    )
    _, slope = torch.func.jvp(lambda one: kernel(one, *rest).sum(), (weights,), (tangent,))
    assert slope.item() == pytest.approx((gradient * tangent).sum().item(), rel=1e-3) and slope != 0


@pytest.mark.parametrize("case", CASES[:2])
def test_threads_change_no_bit(case):
    before, results = torch.get_num_threads(), []
    numba.set_num_threads(1)
    for threads in (1, 2):
        torch.set_num_threads(threads)
        kernel, _, arguments = case((40, 16, 16))
        output = kernel(*arguments)
        results.append([output, *torch.autograd.grad(output.sum(), learned(arguments))])
        assert (torch.get_num_threads(), numba.get_num_threads()) == (threads, 1)
    torch.set_num_threads(before)
    assert all(map(torch.equal, *results, strict=True))


@pytest.mark.parametrize(
    ("name", "case"),
    [("value_iteration", vi_case), ("distances", distance_case), ("advantages", advantage_case)],
)
def test_opcheck(name, case):
    arguments = *case((2, 5, 6))[2], *[True] * (case is vi_case)
    results = torch.library.opcheck(getattr(torch.ops.gridnav, name).default, arguments)
    assert set(results.values()) == {"SUCCESS"}


def test_graphs_that_live_side_by_side_share_no_memory():
    layer, rewards = ValueIteration(), torch.randn(4, 20, 1, 16, 16)

    def gradient(q):
        return torch.autograd.grad(q.sum(), layer.value_kernels)[0]

    one_by_one = [gradient(layer(reward)) for reward in rewards]
    together = [gradient(q) for q in [layer(reward) for reward in rewards]]
    assert all(map(torch.equal, one_by_one, together, strict=True))


def test_value_iteration_by_hand():
    """One channel looks east, and halves what it finds there."""
    layer = ValueIteration(channels=1, iterations=2).requires_grad_(False)
    layer.reward_kernels.zero_()[0, 0, 1, 1] = 1
    layer.value_kernels.zero_()[0, 0, 1, 2] = 0.5
    assert layer(torch.tensor([[[[0.0, 0, 0, 8]]]])).tolist() == [[[[0, 2, 4, 8]]]]


def test_a_reward_for_each_step_by_hand():
    """The same channel. Q(x) = R₀(x) + R₁(x + 1) / 2 + R₂(x + 2) / 4."""
    layer = ValueIteration(channels=1, iterations=2).requires_grad_(False)
    layer.reward_kernels.zero_()[0, 0, 1, 1] = 1
    layer.value_kernels.zero_()[0, 0, 1, 2] = 0.5
    rewards = torch.tensor([[1.0, 0, 0, 0], [0, 0, 0, 8], [0, 0, 400, 0]]).view(1, 3, 1, 1, 4)
    assert layer(rewards).flatten().tolist() == [101, 0, 4, 0]
    assert layer(rewards[:, :2]).flatten().tolist() == [1, 2, 4, 0]  # The last map holds.


@pytest.mark.parametrize("times", [1, 3, 6])
def test_equal_rewards_for_each_step_are_one_reward(times):
    torch.manual_seed(0)
    layer, reward = ValueIteration(2, 6, 5), torch.randn(3, 2, 4, 7, requires_grad=True)
    with torch.autocast("cpu"):
        both = layer(reward[:, None].expand(-1, times, -1, -1, -1)), layer(reward)
    torch.testing.assert_close(*both)
    slopes = (torch.autograd.grad(q.square().mean(), [reward, *layer.parameters()]) for q in both)
    torch.testing.assert_close(*slopes)


@pytest.mark.parametrize(
    ("shape", "message"),
    [((1, 5, 1, 2, 2), "1 to 4 reward maps"), ((1, 0, 1, 2, 2), "got 0"), ((1, 2, 2, 2), "shape")],
)
def test_bad_rewards_are_refused(shape, message):
    with pytest.raises(ValueError, match=message):
        ValueIteration(iterations=3)(torch.zeros(shape))


def test_value_iteration_is_the_papers_loop_in_any_precision():
    layer, reward = ValueIteration(2, 6, 5), torch.randn(3, 2, 4, 7)
    q = immediate = conv2d(reward, layer.reward_kernels, padding=1)
    for _ in range(5):
        q = immediate + conv2d(q.amax(dim=1, keepdim=True), layer.value_kernels, padding=1)
    torch.testing.assert_close(layer(reward), q)
    with torch.autocast("cpu"):
        torch.testing.assert_close(layer(reward.bfloat16()), q, rtol=0.02, atol=0.02)
    assert torch.autograd.gradcheck(layer.double(), reward[:1].double().requires_grad_())


@torch.no_grad()
def test_a_long_run_in_stints_gives_the_same_bits(monkeypatch):
    """Between stints Python can act on Ctrl-C."""
    kernel, _, arguments = vi_case((2, 9, 20), steps=30, poses=4)
    whole, calls, share_out = kernel(*arguments), [], value_iteration.share_out
    monkeypatch.setattr(value_iteration, "_LONGEST_CALL", 0)
    monkeypatch.setattr(value_iteration, "share_out", lambda *a: calls.append(share_out(*a)))
    assert torch.equal(kernel(*arguments), whole) and len(calls) == 4


def test_without_its_vector_operations_it_falls_back_on_the_definition(monkeypatch):
    layer, reward = ValueIteration(), torch.randn(1, 1, 5, 5)
    fast = layer(reward)
    monkeypatch.setattr(lanes, "try_out", None)
    monkeypatch.setattr(value_iteration, "_load_kernels", value_iteration._load_kernels.__wrapped__)
    with pytest.warns(UserWarning, match="plain torch"):
        torch.testing.assert_close(layer(reward), fast)


def random_costs(per_move, moves, seed=0):
    rng = np.random.default_rng(seed)
    costs = rng.uniform(0.1, 5, (3, moves, 7, 9) if per_move else (3, 7, 9))
    costs[rng.random(costs.shape) < (0.6 if per_move else 0.4)] = INF
    goal = np.zeros((3, 7, 9), bool)
    goal[0, 3, 4] = goal[1, 0, 0] = goal[1, 6, 5] = True
    return torch.tensor(costs), torch.tensor(goal)


def scipy_distances(costs, goal, moves, diagonal_cost):
    index, graph = np.arange(goal.size).reshape(goal.shape), lil_matrix((goal.size, goal.size))
    for row, col in np.ndindex(goal.shape):
        for action, (down, right) in enumerate(STEPS[:: 8 // moves]):
            if 0 <= row + down < goal.shape[0] and 0 <= col + right < goal.shape[1]:
                to, length = (row + down, col + right), diagonal_cost if down and right else 1
                cost = costs[action, row, col] if costs.ndim == 3 else costs[to] * length
                graph[index[to], index[row, col]] = cost if cost < INF else 0
    return dijkstra(graph.tocsr(), indices=index[goal], min_only=True).reshape(goal.shape)


@pytest.mark.parametrize("per_move", [False, True])
@pytest.mark.parametrize(("moves", "diagonal_cost"), [(4, 2), (8, 2**0.5), (8, 1)])
def test_distance_map_equals_scipy(per_move, moves, diagonal_cost):
    costs, goal = random_costs(per_move, moves)
    found = distance_map(costs.requires_grad_(), goal, moves, diagonal_cost)
    for index in range(2):
        arrays = costs[index].detach().numpy(), goal[index].numpy()
        expected = scipy_distances(*arrays, moves, diagonal_cost)
        np.testing.assert_allclose(found[index].detach(), expected)
    assert found[2].isinf().all()
    found.square().sum().backward()
    assert costs.grad.isfinite().all() and not costs.grad[costs.isinf()].any()


def test_two_motions_may_have_as_many_actions():
    bishop = [0, -1, 1, 0, 1, 1, 0, 1, -1, 0, -1, -1]
    costs = torch.tensor([[[1, 1, 1, 1, INF]], [[1, 1, 1, 1, 0]]]).double()
    goal = torch.tensor([[[1, 0], [0, 0]]]).int()
    assert distance.distances(costs, goal, bishop).tolist() == [[[[0, INF], [INF, 1]]]]
    assert distance.distances(costs, goal, MOTIONS[4].table).tolist() == [[[[0, 1], [1, 2]]]]


def test_the_gradient_is_the_route():
    costs = torch.tensor([[[1, 1, 1], [9, INF, 1], [9, 9, 2.0]]], requires_grad=True)
    goal = torch.tensor([[[0, 0, 0], [0, 0, 0], [0, 0, 1]]]).bool()
    length = distance_map(costs, goal, diagonal_cost=1.5)[0, 0, 0]
    length.backward()
    assert length.dtype == torch.float32 and length == 1 + 1.5 + 2
    assert costs.grad[0].tolist() == [[0, 1, 0], [0, 0, 1.5], [0, 0, 1]]


@pytest.mark.parametrize("per_move", [False, True])
def test_distance_map_passes_gradcheck(per_move):
    costs, goal = (one[:1, ..., 2:6, 3:7] for one in random_costs(per_move, 8))
    blocked = costs.isinf()

    def finite_distances(free):
        return distance_map(free.masked_fill(blocked, INF), goal).nan_to_num(posinf=0)

    free = costs.masked_fill(blocked, 1).requires_grad_()
    assert torch.autograd.gradcheck(finite_distances, free)
    assert torch.autograd.gradgradcheck(
        lambda x: finite_distances(x).square(), free, fast_mode=True
    )


def test_free_moves_make_no_loop():
    costs, goal = torch.zeros(1, 4, 4, requires_grad=True), torch.eye(4)[None, :1].bool()
    found = distance_map(costs, torch.cat([goal, torch.zeros(1, 3, 4).bool()], dim=1), moves=4)
    found[0, 3, 3].backward()
    assert not found.any() and costs.grad.max() == 1 and costs.grad.sum() >= 6


@pytest.mark.parametrize(
    ("costs", "options", "message"),
    [
        (torch.full((1, 2, 2), math.nan), {}, "negative or NaN"),
        (-torch.ones(1, 8, 2, 2), {}, "negative or NaN"),
        (torch.ones(1, 4, 2, 2), {}, r"or \(1, 8, 2, 2\) for 8 moves"),
        (torch.ones(1, 2, 2), {"moves": 6}, "moves must be"),
        (torch.ones(1, 2, 2), {"diagonal_cost": 0}, "diagonal_cost must be"),
    ],
)
def test_bad_costs_are_refused(costs, options, message):
    with pytest.raises(ValueError, match=message):
        distance_map(costs, torch.ones(1, 2, 2).bool(), **options)


class Both(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.layer = torch.nn.Conv2d(3, 1, 1), ValueIteration(iterations=4)

    def forward(self, picture, goal):
        costs = self.encoder(picture).exp()
        return distance_map(costs[:, 0], goal) + self.layer(costs).mean(dim=1)


def test_compiling_exporting_and_autocast_are_faithful():
    torch.manual_seed(0)
    net, goal = Both(), torch.rand(2, 5, 6) < 0.2
    first, second = torch.randn(2, 2, 3, 5, 6)
    expected = net(second, goal)
    compiled = torch.compile(net, fullgraph=True, backend="aot_eager")
    for twin in (compiled, torch.export.export(net, (first, goal)).module()):
        found = twin(second, goal)
        torch.testing.assert_close(found, expected)
        torch.testing.assert_close(
            *(
                torch.autograd.grad(one.sum(), net.encoder.weight, retain_graph=True)
                for one in (found, expected)
            )
        )
    with torch.autocast("cpu"):
        rough = net(second, goal)
    rough.sum().backward()
    torch.testing.assert_close(rough, expected, rtol=0.05, atol=0.05)
