# python -m rl_zoo3.train --algo ppo --env GridNav-v0 --gym-packages gridnav_env --conf-file rl_zoo.yml
GridNav-v0:
  policy: agents.VINPolicy
  policy_kwargs: "dict(planner='converged')"
  n_envs: 64
  n_timesteps: !!float 5e5
  n_steps: 16
  batch_size: 256
  n_epochs: 2
  gae_lambda: 0.95
  ent_coef: 0.1
  learning_rate: lin_0.012
