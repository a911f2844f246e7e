"""On a slippery floor the shortest path is not the best one, and fine-tuning finds that out."""

from agents import REINFORCE, GridNavVecEnv, VINPolicy, evaluate, pretrain

env = GridNavVecEnv(32, slip=0.2)
planner = {"planner": "converged"}
model = REINFORCE(VINPolicy, env, learning_rate=0.01, policy_kwargs=planner, seed=0)
pretrain(model, steps=800)
scores = evaluate(model.learn(200_000), episodes=300)

teacher, optimum = scores.teacher_return, scores.optimal_return
print(f"return: teacher {teacher:.2f}, agent {scores.expected_return:.2f}, optimum {optimum:.2f}")
print(f"share of the gap closed {(scores.expected_return - teacher) / (optimum - teacher):.2f}")
