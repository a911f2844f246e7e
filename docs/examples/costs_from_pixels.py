"""A CNN in front of distance_map learns what each terrain costs, from pictures and routes alone."""

import torch
from torch import nn

from agents.layers import distance_map

torch.manual_seed(0)
COSTS, TILES = torch.tensor([1.0, 2, 5, 12]), torch.rand(4, 3, 4, 4)  # Four kinds of 4×4 RGB tile.
GOAL = (torch.arange(144) == 143).view(1, 12, 12)  # Routes run from corner to corner.


def route(costs):
    """The gradient of the start's distance: the length walked into each cell."""
    costs = costs.detach().requires_grad_()
    distance = distance_map(costs, GOAL.expand_as(costs))[:, 0, 0]
    return torch.autograd.grad(distance.sum(), costs)[0]


def tasks(count):
    kinds = torch.randint(4, (count, 12, 12))
    pictures = TILES[kinds].permute(0, 3, 1, 4, 2, 5).reshape(count, 3, 48, 48)
    return pictures + 0.05 * torch.randn_like(pictures), COSTS[kinds]


cnn = nn.Sequential(nn.Conv2d(3, 32, 4, stride=4), nn.Tanh(), nn.Conv2d(32, 1, 1), nn.Flatten(0, 1))
optimizer = torch.optim.Adam(cnn.parameters())
for rate in torch.linspace(0.01, 0, 700).tolist():
    pictures, true_costs = tasks(32)
    costs, shown = cnn(pictures).exp(), route(true_costs)  # It is shown the route, not the costs.
    cheapest = distance_map(costs, GOAL.expand_as(costs))[:, 0, 0]
    optimizer.zero_grad()
    ((costs * shown).sum(dim=(1, 2)) / cheapest).log().mean().backward()
    optimizer.param_groups[0]["lr"] = rate
    optimizer.step()

pictures, truth = tasks(1000)
excess = ((route(cnn(pictures).exp()) - route(truth)) * truth).sum(dim=(1, 2))
print(f"optimal routes on unseen maps {(excess < 1e-3).float().mean():.3f}")
