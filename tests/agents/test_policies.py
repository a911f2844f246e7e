import copy

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch.nn.functional import pad, unfold

from agents import SARSA, VINPolicy, VINQPolicy, evaluate, load_agent, pretrain, save_agent
from agents.planners import PLANNERS
from agents.planners.encoders import PatchEncoder
from agents.planners.symmetry import Shared, oriented
from agents.policies.watch import Snapshot
from tests.worlds import ROOM, STEPS, cell_of, make, observations, target
from train.config import RunConfig
from train.models import build_model


def policy_for(planner="vin", env=None, **options):
    arguments = {"planner": planner, **options}
    return PPO(VINPolicy, env or make(size=(8, 11)), policy_kwargs=arguments, seed=0).policy


def shaken(policy):
    for weight in policy.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    return policy


@pytest.mark.parametrize("moves", [4, 8, "drive"])
@pytest.mark.parametrize("planner", PLANNERS)
def test_every_path_through_the_policy_agrees(planner, moves):
    policy = shaken(policy_for(planner, make(size=(8, 11), moves=moves, terrain=(2,))))
    seen = torch.tensor(
        observations(6, size=(8, 11), moves=moves, terrain=(2,))[[0, 1, 0, 2, 3, 4, 5]]
    )
    with torch.no_grad():
        actions, values, log_probs = policy(seen, deterministic=True)
    again, evaluated, entropy = policy.evaluate_actions(seen, actions)
    distribution = policy.get_distribution(seen)
    pairs = [
        (values, again),
        (values, policy.predict_values(seen)),
        (log_probs, evaluated),
        (log_probs, distribution.log_prob(actions)),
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
    assert cell_of(kernels[1].detach().numpy()) == (0, 2)
    assert kernels.sum(dim=(1, 2))[:2].tolist() == pytest.approx([0.97, 0.97 ** (2**0.5)])
    torch.testing.assert_close(planner.read_out(), torch.eye(8, 10))


@pytest.mark.parametrize("planner", ["vin", "converged"])
def test_symmetric_planners_turn_with_the_map(planner):
    policy, seen = shaken(policy_for(planner)), observations(1, size=(8, 11))[0]
    scores = policy.inspect(seen).scores[1:-1, 1:-1]
    turned = policy.inspect(np.rot90(seen, -1, axes=(1, 2))).scores[1:-1, 1:-1]
    mirrored = policy.inspect(seen[:, :, ::-1]).scores[1:-1, 1:-1]
    np.testing.assert_allclose(turned, np.roll(np.rot90(scores, -1), 2, axis=-1), atol=1e-3)
    np.testing.assert_allclose(mirrored, scores[:, ::-1][..., -np.arange(8)], atol=1e-3)


@pytest.mark.parametrize("size", [80, 80_000])
def test_a_shared_weight_sums_the_gradients_of_its_images(size):
    weight, given = Shared(torch.zeros(size), [oriented(size)], True), torch.randn(size)
    (found,) = torch.autograd.grad(weight(), weight.free, given)
    torch.testing.assert_close(found, given.view(-1, 8).sum(dim=1))


def test_a_vin_sees_k_cells_far():
    near, far = (
        observations(1, size=(5, 30), density=0, start=(2, 1), goal=(2, col))[0] for col in (20, 28)
    )
    for iterations, sees_the_goal in ((5, False), (None, True)):
        policy = load_agent("vin").policy
        policy.set_options({"iterations": iterations})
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
    together = policy.network.plan(batch)[0]
    torch.testing.assert_close(
        together, torch.cat([policy.network.plan(one[None])[0] for one in batch])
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
            planes = torch.tensor(np.array([[room, 0 * room]]), dtype=torch.int8)
            tolls, barriers, kinds = planner.costs(planes)
            costs = (tolls + barriers)[kinds[0, 1, 1], 0, :-1]
            legal = [target(room, (1, 1), step, False) is not None for step in STEPS]
            assert (costs < 2).tolist() == legal


def test_the_shipped_vin_needs_no_border():
    assert evaluate("vin", episodes=200).success >= 0.99
    assert evaluate("vin", map=ROOM, episodes=100).success == 1


def test_an_untrained_converged_planner_fails():
    assert evaluate(policy_for("converged", make()), size=16, episodes=300).success < 0.2


@pytest.mark.parametrize(("planes", "count"), [(2, 3), (4, 3), (7, 3), (7, 60), (9, 3)])
def test_patches_are_those_of_a_convolution(planes, count):
    """Sixty maps have more kinds than the first hash table has room for."""
    maps = (torch.rand(count, planes, 9, 14) < 0.1).to(torch.int8)
    padded = pad(maps.float(), (1, 1, 1, 1))
    padded[:, 0, [0, -1]] = padded[:, 0, :, [0, -1]] = 1
    binary, floats = PatchEncoder(planes)(maps), PatchEncoder(planes)(maps.float())
    for features in (binary, floats):
        assert torch.equal(features.planes().flatten(2).float(), unfold(padded, 3))
    assert planes > 7 or len(binary.rows.unique(dim=0)) == len(binary.rows)


def test_plans_follow_new_weights_and_a_new_k():
    policy, seen = load_agent("vin").policy, observations(200)
    right = policy.predict(seen, deterministic=True)[0]
    policy.network.planner.iterations = 1
    assert (policy.predict(seen, deterministic=True)[0] != right).mean() > 0.2
    policy.network.planner.iterations = None
    assert (policy.predict(seen, deterministic=True)[0] == right).all()
    other = shaken(policy_for(env=make()))
    policy.load_state_dict(other.state_dict(), assign=True)
    assert (
        policy.predict(seen, deterministic=True)[0] == other.predict(seen, None, None, True)[0]
    ).all()


@pytest.mark.parametrize(
    "change",
    [
        lambda net: net[0].weight.data.mul_(2),
        lambda net: setattr(net[0].weight, "data", 2 * net[0].weight.data),
        lambda net: setattr(net[0], "bias", torch.nn.Parameter(torch.ones(2))),
        lambda net: net[1].running_mean.add_(1),
        lambda net: setattr(net[1], "eps", 0.1),
        lambda net: setattr(net[1], "colour", "red"),
        lambda net: net.append(torch.nn.ReLU()),
        lambda net: net.__setitem__(1, torch.nn.ReLU()),
        lambda net: net.double(),
    ],
)
@pytest.mark.parametrize(
    "form", [{}, {"dtype": torch.bfloat16}, {"memory_format": torch.channels_last}]
)
def test_every_change_to_a_module_is_seen(change, form):
    layers = torch.nn.Conv2d(3, 2, 3, bias=False), torch.nn.BatchNorm2d(2)
    net = torch.nn.Sequential(*layers).to(**form)
    before = Snapshot([net])
    assert before.holds([net])
    change(net)
    assert not before.holds([net]) and Snapshot([net]).holds([net])


def test_actions_are_drawn_by_their_chances():
    policy, seen = shaken(policy_for()), torch.tensor(observations(1, size=(8, 11)))
    with torch.no_grad():
        actions, _, _ = policy(seen.expand(20_000, -1, -1, -1))
        chances = policy.get_distribution(seen).distribution.probs[0]
    assert chances.max() > 2 * chances.min()
    torch.testing.assert_close(actions.bincount(minlength=8) / 20_000, chances, rtol=0, atol=0.015)


class Colours(BaseFeaturesExtractor):
    def __init__(self, observation_space, features_dim=8, dropout=0.0):
        super().__init__(observation_space, features_dim)
        convolution = torch.nn.Conv2d(observation_space.shape[0], features_dim, 3, padding=1)
        self.layers = torch.nn.Sequential(convolution, torch.nn.Dropout(dropout), torch.nn.ReLU())

    def forward(self, observations):
        return self.layers(observations)


@pytest.mark.parametrize("planner", ["vin", "converged"])
def test_an_encoder_of_ones_own_learns_and_is_stored(tmp_path, planner):
    options = {
        "planner": planner,
        "features_extractor_class": Colours,
        "features_extractor_kwargs": {"features_dim": 24},
    }
    model = PPO(VINPolicy, make(size=8), policy_kwargs=options, n_steps=64, seed=0)
    pretrain(model, 500)
    scores = evaluate(model.learn(64), episodes=100)
    assert scores.success > 0.9
    model.save(tmp_path / "model")
    assert evaluate(PPO.load(tmp_path / "model"), size=8, episodes=100).spl == scores.spl
    path = save_agent(model, tmp_path)
    assert evaluate(load_agent(path, features_extractor_class=Colours), episodes=100) == scores
    with pytest.raises(ValueError, match="features_extractor_class=Colours"):
        load_agent(path)


@pytest.mark.parametrize(("algorithm", "kind"), [(PPO, VINPolicy), (SARSA, VINQPolicy)])
def test_dropout_is_on_for_updates_and_off_for_acting(algorithm, kind):
    options = {"features_extractor_class": Colours, "features_extractor_kwargs": {"dropout": 0.5}}
    model, modes = algorithm(kind, make(size=6), policy_kwargs=options, n_steps=64, seed=0), set()
    model.policy.network.planner.encoder.extractor.layers[1].register_forward_hook(
        lambda layer, *_: modes.add((torch.is_grad_enabled(), layer.training))
    )
    pretrain(model, 2)
    model.learn(64)
    assert (True, True) in modes and (True, False) not in modes
    modes.clear()
    evaluate(model, episodes=5), model.policy.train().predict(observations(1, size=6))
    assert modes == {(False, False)}


def spoiled(plane, value, moves=8):
    seen = observations(2, size=(8, 11), moves=moves)
    seen[1, plane] = value
    return seen


@pytest.mark.parametrize("algo", ["ppo", "dqn", "recurrent", "tabular-q", "model"])
@pytest.mark.parametrize(
    ("seen", "message"),
    [
        (spoiled(2, 0), "exactly one agent"),
        (spoiled(2, np.eye(8, 11)), "exactly one agent"),
        (spoiled(0, 2), "only 0 and 1"),
        (spoiled(0, -1), "only 0 and 1"),
        (spoiled(0, 1) * np.nan, "finite"),
    ],
)
def test_predict_refuses_what_is_no_observation(algo, seen, message):
    model = build_model(RunConfig(algo=algo, env={"map": np.zeros((8, 11)), "goal": (0, 0)}))
    with pytest.raises(ValueError, match=message):
        model.policy.predict(seen)


def test_predict_needs_one_pose():
    with pytest.raises(ValueError, match="exactly one of its pose planes"):
        load_agent("converged-drive").predict(spoiled(slice(3, None), 0, "drive"))


@pytest.mark.parametrize("name", ["vin", "converged", "converged-drive"])
def test_float_planes_are_planned_on_with_gradients(name):
    agent = load_agent(name)
    binary = observations(5, moves=agent.settings.moves)
    floats = torch.tensor(binary).float().requires_grad_()
    logits, values = agent.policy.network(floats)
    for ours, theirs in zip((logits, values), agent.policy.network(binary), strict=True):
        torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-3)
    logits.log_softmax(dim=1)[:, 0].sum().backward()
    assert floats.grad.isfinite().all() and floats.grad[:, 0].abs().sum() > 0
    faint = binary.astype(np.float32)
    faint[:, 0] += 1e-4 * (1 - faint[:, 0])  # Which is not "nonzero, and so a wall".
    chances = agent.policy.network(faint)[0].softmax(dim=1)
    assert (chances * (logits > logits.amax(1, keepdim=True) - 2)).sum(dim=1).min() > 0.8


@pytest.mark.parametrize("name", ["vin", "converged"])
def test_an_exported_or_compiled_policy_is_faithful(name):
    class Greedy(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.policy = shaken(load_agent(name).policy)

        def forward(self, seen):
            return self.policy(seen, deterministic=True)

    greedy, (first, second) = Greedy(), torch.tensor(observations(40)).float().chunk(2)
    second[:5, 0, 0] = 0
    compiled = torch.compile(greedy, fullgraph=True, backend="aot_eager")
    expected = greedy(second)
    assert len(expected[0].unique()) > 3
    for twin in (torch.export.export(greedy, (first,)).module(), compiled):
        torch.testing.assert_close(twin(second)[1:], expected[1:], rtol=1e-2, atol=1e-2)
        assert (twin(second)[0] == expected[0]).float().mean() >= 0.9  # Equal moves may swap.


@pytest.mark.filterwarnings(
    "ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning", "ignore:Constant folding"
)
def test_the_old_onnx_exporter_never_takes_a_plan_for_a_constant(tmp_path):
    class Logits(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = shaken(policy_for(iterations=6)).network

        def forward(self, seen):
            return self.network.plan_in_torch(seen)[0]

    class Predicting(torch.nn.Module):
        def forward(self, seen):
            return torch.as_tensor(agent.predict(seen)[0])

    agent, net, path = load_agent("vin"), Logits(), tmp_path / "a.onnx"
    first, second = torch.tensor(observations(8)).float().chunk(2)
    torch.onnx.export(net, (first,), path, input_names=["seen"], dynamo=False)
    (found,) = onnxruntime.InferenceSession(path).run(None, {"seen": second.numpy()})
    torch.testing.assert_close(torch.from_numpy(found), net(second), rtol=1e-3, atol=1e-3)
    with pytest.raises(ValueError, match="trace the policy"):
        torch.onnx.export(Predicting(), (first,), path, dynamo=False)


def test_a_gpu_is_said_to_be_slower():
    with pytest.warns(UserWarning, match="CPU kernel is faster"):
        policy_for().to("meta")


def test_maps_of_two_shapes_with_the_same_bytes_share_no_plan():
    agent, flat = load_agent("converged"), np.zeros((3, 24), np.int8)
    flat[1, 5] = flat[2, 0] = 1
    moves = [STEPS[agent.predict(flat.reshape(3, *shape))[0]] for shape in ((4, 6), (6, 4))]
    assert moves == [(0, 1), (1, 1)]
