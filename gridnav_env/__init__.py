"""The GridNav environment. Importing this package registers ``GridNav-v0``.

Shape letters, here and in ``agents``: ``B`` batch, ``H`` and ``W`` the grid's rows and columns,
``P`` planes, ``O`` poses, ``A`` actions, ``C`` channels, ``K`` iterations, ``N`` states read.
"""

import gymnasium

# No max_episode_steps: the limit depends on the task, so the simulator keeps it.
gymnasium.register(
    "GridNav-v0",
    entry_point="gridnav_env.env:GridNavEnv",
    vector_entry_point="gridnav_env.vector:GridNavVectorEnv",
)
