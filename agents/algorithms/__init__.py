"""The rungs of the RL ladder that Stable-Baselines3 does not have."""

from agents.algorithms.model_based import ModelBased
from agents.algorithms.q_actor_critic import QActorCritic
from agents.algorithms.reinforce import REINFORCE
from agents.algorithms.sarsa import SARSA
from agents.algorithms.tabular import TabularQLearning, TabularSARSA

__all__ = ["REINFORCE", "SARSA", "ModelBased", "QActorCritic", "TabularQLearning", "TabularSARSA"]
