import numpy as np
import pytest
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO

from agents import (
    Demonstrations,
    RecurrentPolicy,
    VINPolicy,
    VINQPolicy,
    evaluate,
    expert_demonstrations,
    pretrain,
    warm_start,
)
from agents.imitation.objectives import imitation_loss
from agents.imitation.teachers import ExpertTeacher
from agents.planners import PLANNERS
from gridnav_env.settings import Settings
from gridnav_env.tasks.splits import split_of
from tests.worlds import STEPS, cell_of, make, observations, reference_distances


def test_any_optimal_move_counts_as_right():
    logits = torch.tensor([[0.5, 0.3, 0.2]]).log()
    assert imitation_loss(logits, torch.tensor([[True, True, False]])).item() == pytest.approx(
        -np.log(0.8)
    )


def test_stock_ppo_keeps_what_imitation_taught():
    model = PPO(VINPolicy, make(size=10), seed=0)
    pretrain(model, 500)
    assert evaluate(model, episodes=300).success > 0.99
    assert evaluate(model.learn(2048), episodes=300).success > 0.99


def epsilon(model):
    return model.policy.optimizer.param_groups[0]["eps"]


@pytest.mark.parametrize(
    ("algorithm", "options", "expected"),
    [
        (PPO, {}, 3),
        (A2C, {}, 3),
        (PPO, {"policy_kwargs": {"optimizer_class": torch.optim.AdamW}}, 3),
        (PPO, {"policy_kwargs": {"optimizer_kwargs": {"eps": 1e-5}}}, 1e-5),
        (A2C, {"rms_prop_eps": 1e-3}, 1e-3),
    ],
)
def test_a_right_policy_is_held_unless_the_user_chose_an_epsilon(algorithm, options, expected):
    model = algorithm(VINPolicy, make(size=8), learning_rate=0.002, seed=0, **options)
    warm_start(model, "vin")
    assert epsilon(model) == pytest.approx(expected)
    assert model.policy.optimizer.param_groups[0]["lr"] == 0.002


def test_a_weak_policy_is_not_held():
    model = PPO(VINPolicy, make(), policy_kwargs={"init": "random"}, seed=0)
    pretrain(model, 10)
    assert epsilon(model) == pytest.approx(1e-5)


def test_stock_a2c_keeps_what_a_shipped_agent_knew():
    model = A2C(VINPolicy, make(), seed=0)
    warm_start(model, "vin")
    assert evaluate(model.learn(3000), episodes=300).success > 0.99


def test_a_warm_start_crosses_algorithms_but_not_planners():
    options = {"policy_kwargs": {"planner": "converged"}, "seed": 0}
    q = DQN(VINQPolicy, make(size=8), buffer_size=10, **options)
    warm_start(q, "converged")
    actor = PPO(VINPolicy, make(size=8), **options)
    warm_start(actor, q)
    assert evaluate(actor, episodes=200, deterministic=False).success > 0.97
    with pytest.raises(ValueError, match=r"policy_kwargs=\{'planner': 'vin'"):
        warm_start(actor, "vin")
    with pytest.raises(ValueError, match="moves, terrain and movers"):
        warm_start(actor, "converged-4")
    assert evaluate(actor, episodes=50).success == 1


def test_a_vin_learns_long_routes_and_keeps_its_k(tmp_path):
    model = PPO(VINPolicy, make(layout="maze", size=11, moves=4), seed=0)
    pretrain(model, 1000)
    model.save(tmp_path / "model")
    loaded = PPO.load(tmp_path / "model", model.env)
    assert loaded.policy.network.planner.iterations > 11 + 11  # The default falls short in a maze.
    assert evaluate(loaded, episodes=200).success > 0.98


def test_the_loss_ignores_an_offset_in_the_logits():
    """On long routes the logits are large, and the gradient must not be all rounding error."""
    logits = (1e7 + torch.tensor([[0.0, 1, 2]])).requires_grad_()
    imitation_loss(logits, torch.tensor([[True, True, False]])).backward()
    assert logits.grad.sum().abs() < 1e-6


@pytest.mark.parametrize("planner", ["vin", "converged"])
def test_a_robot_with_a_heading_learns_from_a_file(tmp_path, planner):
    expert_demonstrations(maps=300, size=8, moves="drive").save(tmp_path / "demos.npz")
    model = PPO(VINPolicy, make(size=8, moves="drive"), policy_kwargs={"planner": planner}, seed=0)
    pretrain(model, demonstrations=tmp_path / "demos.npz", epochs=15)
    assert evaluate(model, episodes=200).shortest > 0.95


@pytest.mark.parametrize("planner", PLANNERS)
def test_every_planner_learns_by_imitation(planner):
    model = PPO(VINPolicy, make(size=7), policy_kwargs={"planner": planner}, seed=0)
    pretrain(model, 400)
    assert evaluate(model, episodes=200).success > 0.85


@pytest.mark.parametrize(("moves", "corner_cutting"), [(4, False), (8, True)])
def test_the_converged_planner_scales_under_other_rules(moves, corner_cutting):
    env = make(size=8, moves=moves, corner_cutting=corner_cutting)
    model = PPO(VINPolicy, env, policy_kwargs={"planner": "converged"}, seed=0)
    pretrain(model, 600)
    assert evaluate(model, size=99, layout="mixed", episodes=40).success == 1


def test_the_recurrent_agent_learns_by_imitation():
    model = RecurrentPPO(RecurrentPolicy, make(size=7), seed=0)
    pretrain(model, 400)
    assert evaluate(model, episodes=200).success > 0.75


def test_the_critic_is_warm():
    seen = torch.tensor(observations(50, size=8))
    actor_critic, q = (
        PPO(VINPolicy, make(size=8), seed=0),
        DQN(VINQPolicy, make(size=8), buffer_size=10, seed=0),
    )
    pretrain(actor_critic, 300), pretrain(q, 300)
    assert (actor_critic.policy.predict_values(seen) - 0.95).abs().mean() < 0.06
    assert (q.q_net_target(seen).amax(dim=1) - 0.95).abs().mean() < 0.15


def test_the_critic_tells_good_states_from_bad():
    model = PPO(VINPolicy, make(), policy_kwargs={"planner": "converged"}, seed=0)
    warm_start(model, "converged")
    seen = observations(100)
    lengths = [reference_distances(walls, cell_of(goal))[cell_of(at)] for walls, goal, at in seen]
    values = model.policy.predict_values(torch.tensor(seen))[:, 0].detach()
    assert np.corrcoef(values, lengths)[0, 1] < -0.7


@pytest.mark.parametrize("planner", ["vin", "converged"])
def test_batches_never_hold_a_test_map(planner):
    teacher = ExpertTeacher(Settings(size=20, split="test"), PLANNERS[planner].imitation, seed=0)
    assert {split_of(one[0]) for step in range(10) for one in teacher(step, step / 10).maps} == {
        "train"
    }


def test_other_policies_are_refused():
    with pytest.raises(ValueError, match=r"PPO\(VINPolicy, env"):
        pretrain(PPO("MlpPolicy", make()))


def test_expert_demonstrations_are_shortest_routes_on_separate_maps():
    data = expert_demonstrations(maps=10, size=(8, 9), slip=0.5)
    assert (len(data.episode_map), data.held_out.sum()) == (70, 2)
    assert [split_of(one[0]) for one in data.maps] == ["train"] * 8 + ["validation"] * 2
    distances = np.array([reference_distances(walls, cell_of(goal)) for walls, goal in data.maps])
    np.testing.assert_allclose(data.remaining(), distances[data.step_map, *data.positions.T])
    moved = (data.positions + np.array(STEPS)[data.actions])[:-1]
    within = np.diff(np.repeat(np.arange(70), data.episode_length)) == 0
    assert (moved == data.positions[1:])[within].all()


@pytest.mark.parametrize("planner", ["vin", "converged"])
def test_learning_from_a_file(tmp_path, planner):
    expert_demonstrations(maps=300, size=8).save(tmp_path / "demos.npz")
    model = PPO(VINPolicy, make(size=8), policy_kwargs={"planner": planner}, seed=0)
    report = pretrain(model, demonstrations=tmp_path / "demos.npz", epochs=12)
    assert report.steps == 12 * 40
    assert 0 <= report.held_out_error < 0.25 and evaluate(model, episodes=200).success > 0.95
    with pytest.raises(ValueError, match="demonstrations have moves=8, and the env has moves=4"):
        pretrain(PPO(VINPolicy, make(moves=4)), demonstrations=tmp_path / "demos.npz")


def test_demonstrations_are_passed_over_thirty_times():
    data = expert_demonstrations(maps=2, held_out=0, size=8)
    assert pretrain(PPO(VINPolicy, make(size=8)), demonstrations=data).steps == 30 * 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 4}, "demonstrations format 4.*upgrade gridnav"),
        ({"actions": None}, "actions is missing"),
        ({"actions": [9]}, "actions must hold whole numbers from 0 to 7"),
        ({"actions": [1, 2]}, r"actions must have shape \(1,\)"),
        ({"actions": np.array([{}], object)}, "not readable"),
        ({"positions": [[0, 5]]}, "positions must hold"),
        ({"positions": [[0, 2]]}, "stands on a wall"),
        ({"maps": np.zeros((1, 2, 1, 3))}, "exactly one goal"),
    ],
)
def test_a_users_own_file(tmp_path, change, message):
    arrays = {
        "format": 1,
        "maps": [[[[0, 0, 1]], [[0, 1, 0]]]],
        "held_out": [False],
        "episode_map": [0],
        "episode_length": [1],
        "positions": [[0.0, 0.0]],
        "actions": [2],
        "moves": 8,
        "corner_cutting": False,
    }
    np.savez(tmp_path / "good.npz", **arrays)
    assert Demonstrations.load(tmp_path / "good.npz").remaining().tolist() == [1]
    np.savez(
        tmp_path / "bad.npz",
        **{name: one for name, one in (arrays | change).items() if one is not None},
    )
    with pytest.raises(ValueError, match=f"bad.npz: .*{message}"):
        Demonstrations.load(tmp_path / "bad.npz")
