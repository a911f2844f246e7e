"""From demonstrations to a route: nobody tells the planner why these routes swing wide."""

import gymnasium as gym
import numpy as np
from scipy import ndimage
from stable_baselines3 import PPO

from agents import Demonstrations, VINPolicy, expert_demonstrations, plan_route, pretrain

# Stand-ins for an operator's routes: shortest paths on maps whose walls are a cell thicker.
rng = np.random.default_rng(0)
shelves = ndimage.binary_dilation(rng.random((400, 14, 14)) < 0.02, np.ones((1, 2, 2)))
thick = ndimage.binary_dilation(shelves, np.ones((1, 3, 3)))
shown = expert_demonstrations(400, starts=2, map=thick)
real = {grown.tobytes(): walls for grown, walls in zip(thick, shelves, strict=True)}
maps = shown.maps.copy()
maps[:, 0] = [real[grown.tobytes()] for grown in shown.maps[:, 0] != 0]
routes = Demonstrations(**vars(shown) | {"maps": maps})

model = PPO(VINPolicy, gym.make("GridNav-v0"), policy_kwargs={"planner": "converged"}, seed=0)
print(pretrain(model, 250, demonstrations=routes).following)

hall = np.zeros((30, 60), bool)
hall[:20, 20:23] = hall[10:, 38:41] = True
route = plan_route(hall, (5, 5), (25, 55), model)
print(route.waypoints)
print(
    f"cells from the nearest wall {ndimage.distance_transform_edt(~hall)[*route.cells.T].min():.1f}"
)
