"""A CleanRL-style loop on PlanningNetwork: advantage actor-critic, with no SB3 algorithm."""

import gymnasium as gym
import torch

from agents import PlanningNetwork

torch.manual_seed(0)
envs = gym.make_vec("GridNav-v0", 128, size=8)
net = PlanningNetwork(envs.single_observation_space, envs.single_action_space, planner="converged")
optimizer = torch.optim.Adam(net.parameters(), lr=0.01)
observations, _ = envs.reset(seed=0)
ended, successes = torch.zeros(envs.num_envs, dtype=torch.bool), []

for _ in range(600):
    logits, values = net(torch.as_tensor(observations))
    policy = torch.distributions.Categorical(logits=logits)
    actions = policy.sample()
    observations, rewards, terminated, truncated, infos = envs.step(actions.numpy())
    with torch.no_grad():
        ahead = net(torch.as_tensor(observations))[1][:, 0] * torch.as_tensor(~terminated)
    advantages = torch.as_tensor(rewards).float() + 0.95 * ahead - values[:, 0]
    losses = advantages.square() - advantages.detach() * policy.log_prob(actions)
    optimizer.zero_grad()
    losses[~ended].mean().backward()  # The step after an episode's end only resets that env.
    optimizer.step()
    ended = torch.as_tensor(terminated | truncated)
    successes += infos["is_success"][ended.numpy()].tolist()

print(f"success in the last 1,000 episodes {sum(successes[-1000:]) / 1000:.2f}")
