import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import DQN, PPO

from agents import VINPolicy, VINQPolicy, evaluate, load_agent
from agents.planners import PLANNERS
from tests.worlds import ROOM, STEPS, cell_of, make, observations, target


def policy_for(planner="vin", env=None, **options):
    arguments = {"planner": planner, **options}
    return PPO(VINPolicy, env or make(size=(8, 11)), policy_kwargs=arguments, seed=0).policy


def shaken(policy):
    for weight in policy.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    return policy


@pytest.mark.parametrize("moves", [4, 8])
@pytest.mark.parametrize("planner", PLANNERS)
def test_every_path_through_the_policy_agrees(planner, moves):
    policy = shaken(policy_for(planner, make(size=(8, 11), moves=moves, terrain=(2,))))
    seen = torch.tensor(observations(6, size=(8, 11), terrain=(2,))[[0, 1, 0, 2, 3, 4, 5]])
    with torch.no_grad():
        actions, values, log_chances = policy(seen, deterministic=True)
    again, evaluated, entropy = policy.evaluate_actions(seen, actions)
    distribution = policy.get_distribution(seen)
    pairs = [
        (values, again),
        (values, policy.predict_values(seen)),
        (log_chances, evaluated),
        (log_chances, distribution.log_prob(actions)),
        (entropy, distribution.entropy()),
    ]
    for first, second in pairs:
        torch.testing.assert_close(first, second, atol=1e-4, rtol=1e-4)
    assert policy.predict(seen.numpy(), deterministic=True)[0].tolist() == actions.tolist()
    assert policy.predict(seen[1].numpy(), deterministic=True)[0].shape == ()
    (evaluated.sum() + again.sum()).backward()
    assert all(
        weight.grad is not None and weight.grad.isfinite().all() for weight in policy.parameters()
    )


def test_sb3_leaves_the_aligned_start_alone():
    planner = policy_for().network.planner
    kernels = planner.module.on_value().view(10, 3, 3)
    assert cell_of(kernels[1].detach().numpy()) == (0, 2) and kernels[
        1
    ].sum().item() == pytest.approx(0.97)
    torch.testing.assert_close(planner.read_out(), torch.eye(8, 10))


@pytest.mark.parametrize("planner", ["vin", "converged"])
def test_symmetric_planners_turn_with_the_map(planner):
    policy, seen = shaken(policy_for(planner)), observations(1, size=(8, 11))[0]
    scores = policy.inspect(seen).scores[1:-1, 1:-1]
    turned = policy.inspect(np.rot90(seen, -1, axes=(1, 2))).scores[1:-1, 1:-1]
    mirrored = policy.inspect(seen[:, :, ::-1]).scores[1:-1, 1:-1]
    np.testing.assert_allclose(turned, np.roll(np.rot90(scores, -1), 2, axis=-1), atol=1e-3)
    np.testing.assert_allclose(mirrored, scores[:, ::-1][..., -np.arange(8)], atol=1e-3)


def test_a_vin_sees_k_cells_far():
    near, far = (
        observations(1, size=(5, 30), density=0, start=(2, 1), goal=(2, col))[0] for col in (20, 28)
    )
    for iterations, sees_the_goal in ((5, False), (None, True)):
        policy = shaken(policy_for(iterations=iterations))
        assert (
            policy.inspect(near).scores[2, 1] != policy.inspect(far).scores[2, 1]
        ).any() == sees_the_goal


def test_plans_are_made_once_and_never_stale():
    policy, seen, calls = shaken(policy_for()), observations(1, size=(8, 11))[0], []
    policy.network.planner.register_forward_hook(lambda *_: calls.append(1))
    first = policy.predict(seen, deterministic=True)[0]
    policy.predict(np.stack([seen[0], seen[1], np.roll(seen[2], 1)]))
    assert len(calls) == 1
    policy.network.planner.read_out.free.data *= -1  # As DQN and TRPO write.
    assert policy.predict(seen, deterministic=True)[0] != first
    twin = copy.deepcopy(policy)
    twin.network.planner.read_out.free.data *= -1
    assert twin.predict(seen, deterministic=True)[0] == first


def test_a_map_plans_the_same_in_any_batch():
    policy, framed = shaken(policy_for()), observations(1, size=(4, 5), density=0)
    batch = np.concatenate([framed, observations(1, map=ROOM)])
    together = policy.network.plan(batch)
    torch.testing.assert_close(
        together, torch.cat([policy.network.plan(one[None]) for one in batch])
    )


def test_an_empty_observation_is_harmless():
    assert policy_for().predict_values(torch.zeros(2, 3, 8, 11)).isfinite().all()


def test_greedy_q_value_is_the_planners_move():
    policy, seen = shaken(DQN(VINQPolicy, make(), buffer_size=10, seed=0).policy), observations(9)
    assert (
        policy.q_net(torch.tensor(seen)).argmax(dim=1).tolist() == policy.predict(seen)[0].tolist()
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: policy_for(env=gym.make("CartPole-v1")), "use SB3's MlpPolicy"),
        (
            lambda: policy_for(env=gym.wrappers.FlattenObservation(make())),
            "remove any wrapper that flattens",
        ),
        (lambda: policy_for("astar"), "planner must be one of 'vin'"),
        (
            lambda: policy_for("converged", iterations=5),
            "converged planner has no option 'iterations'",
        ),
        (lambda: policy_for(iterations=0), "iterations must be"),
        (lambda: policy_for(env=make(size=700)), "use the converged planner"),
        (lambda: policy_for(init="zero"), "init must be one of"),
        (lambda: policy_for().predict(np.zeros(264)), "do not flatten"),
        (lambda: policy_for().predict(observations(1) * 0.9), "do not scale"),
        (lambda: policy_for().predict(make().reset()), "pass the observation"),
        (lambda: policy_for("cnn").predict(make().reset()[0]), "only at the size it learned"),
    ],
)
def test_mistakes_name_the_cure(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize("layout", ["obstacles", "scatter", "maze", "rooms"])
def test_the_shipped_converged_agent_solves_large_maps(layout):
    scores = evaluate("converged", size=(101, 130), layout=layout, episodes=20)
    assert scores.success == scores.shortest == 1


def test_the_shipped_converged_agent_opens_exactly_the_legal_moves():
    planner = load_agent("converged").policy.network.planner
    for bits in range(512):
        walls = (bits >> np.arange(9) & 1).reshape(3, 3)
        if not walls[1, 1]:
            room = np.pad(walls, ((0, 0), (0, 4)))
            costs, _, kinds = planner._costs(
                np.stack([room, np.zeros_like(room)])[None].astype(np.int8)
            )
            legal = [target(room, (1, 1), step, False) is not None for step in STEPS]
            assert (costs[kinds[0, 1, 1], :8] < 2).tolist() == legal


def test_the_shipped_vin_needs_no_border():
    assert evaluate("vin", episodes=200).success >= 0.99
    assert evaluate("vin", map=ROOM, episodes=100).success == 1


def test_an_untrained_converged_planner_fails():
    assert evaluate(policy_for("converged", make()), episodes=300).success < 0.2
