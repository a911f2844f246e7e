"""The variance that REINFORCE's baseline removes: ``python -m benchmarks.baseline``."""

import torch

from agents import REINFORCE, GridNavVecEnv, VINPolicy, pretrain
from agents.algorithms.reinforce import Episodes


def gradient_variances(
    seed: int, batches: int = 200, imitation_steps: int | None = None
) -> list[float]:
    """The planner's gradient variance with the baseline and without, on the same episodes.

    The policy is a pretrained VIN on a slippery floor, and is held fixed. A batch has 32 episodes.
    """
    gradients: dict[bool, list[torch.Tensor]] = {True: [], False: []}

    class Probe(REINFORCE):
        def loss(self, batch: Episodes) -> torch.Tensor:
            weights = list(self.policy.network.planner.parameters())
            for self.baseline, found in gradients.items():
                found.append(
                    torch.nn.utils.parameters_to_vector(
                        torch.autograd.grad(super().loss(batch), weights)
                    )
                )
            return super().loss(batch)

    model = Probe(VINPolicy, GridNavVecEnv(8, slip=0.2), learning_rate=0.0, n_episodes=4, seed=seed)
    pretrain(model, imitation_steps)
    model.learn(10**9, callback=lambda *_: len(gradients[True]) < batches)
    return [torch.stack(found).var(dim=0).sum().item() for found in gradients.values()]


if __name__ == "__main__":
    for seed in range(3):
        with_baseline, without = gradient_variances(seed)
        print(
            f"seed {seed}: variance without the baseline / with it = {without / with_baseline:.2f}"
        )
