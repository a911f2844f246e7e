"""Stable-Baselines3 agents that learn to plan."""

from agents.agent import Agent
from agents.algorithms import REINFORCE, SARSA, QActorCritic, TabularQLearning, TabularSARSA
from agents.algorithms.tabular import TablePolicy
from agents.evaluation.protocol import evaluate
from agents.imitation.demonstrations import Demonstrations
from agents.imitation.pretraining import pretrain
from agents.imitation.recording import expert_demonstrations
from agents.navigation.routes import plan_route
from agents.policies.planning import VINPolicy, VINQPolicy
from agents.policies.recurrent import RecurrentPolicy
from agents.storage.agent_files import load_agent, save_agent
from agents.vec_env import GridNavVecEnv

__all__ = [
    "REINFORCE",
    "SARSA",
    "Agent",
    "Demonstrations",
    "GridNavVecEnv",
    "QActorCritic",
    "RecurrentPolicy",
    "TablePolicy",
    "TabularQLearning",
    "TabularSARSA",
    "VINPolicy",
    "VINQPolicy",
    "evaluate",
    "expert_demonstrations",
    "load_agent",
    "plan_route",
    "pretrain",
    "save_agent",
]
