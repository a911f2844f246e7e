"""Stable-Baselines3 agents that learn to plan."""

from agents.agent import Agent
from agents.algorithms import (
    REINFORCE,
    SARSA,
    ModelBased,
    QActorCritic,
    TabularQLearning,
    TabularSARSA,
)
from agents.costs.learning import learn_costs
from agents.evaluation.protocol import evaluate
from agents.imitation.demonstrations import Demonstrations
from agents.imitation.pretraining import pretrain, warm_start
from agents.imitation.recording import expert_demonstrations
from agents.navigation.navigator import Navigator, plan_route
from agents.navigation.routes import NoRouteError, Route
from agents.policies import (
    MaskableVINPolicy,
    ModelPolicy,
    RecurrentPolicy,
    TablePolicy,
    VINPolicy,
    VINQPolicy,
)
from agents.policies.standalone import PlanningNetwork
from agents.storage.agent_files import load_agent, save_agent
from agents.storage.export import export_onnx
from agents.vec_env import GridNavVecEnv

__all__ = [
    "REINFORCE",
    "SARSA",
    "Agent",
    "Demonstrations",
    "GridNavVecEnv",
    "MaskableVINPolicy",
    "ModelBased",
    "ModelPolicy",
    "Navigator",
    "NoRouteError",
    "PlanningNetwork",
    "QActorCritic",
    "RecurrentPolicy",
    "Route",
    "TablePolicy",
    "TabularQLearning",
    "TabularSARSA",
    "VINPolicy",
    "VINQPolicy",
    "evaluate",
    "expert_demonstrations",
    "export_onnx",
    "learn_costs",
    "load_agent",
    "plan_route",
    "pretrain",
    "save_agent",
    "warm_start",
]
