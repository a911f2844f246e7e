"""Stable-Baselines3 agents that learn to plan."""

from agents.agent import Agent
from agents.algorithms import REINFORCE, SARSA, QActorCritic, TabularQLearning, TabularSARSA
from agents.algorithms.tabular import TablePolicy
from agents.checkpoints import load_agent, save_agent
from agents.demonstrations import Demonstrations
from agents.evaluation import evaluate
from agents.policies import VINPolicy, VINQPolicy
from agents.pretraining import pretrain
from agents.recording import expert_demonstrations
from agents.recurrent import RecurrentPolicy
from agents.routes import plan_route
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
