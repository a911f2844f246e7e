"""The operator of value iteration in ONNX. Importing this imports onnxscript.

Its K steps are one ``Loop``, so neither the file nor the time to make it grows with K.
"""

from typing import Any

import torch
from onnxscript import FLOAT, INT64, script
from onnxscript import opset18 as op

Planes: Any = FLOAT[None, None, None, None]


@script()
def _iterate(immediate: Planes, on_value: Planes, by_pose: INT64[5], iterations: INT64) -> Planes:
    q = op.Identity(immediate)
    for _ in range(iterations):
        value = op.ReduceMax(op.Reshape(q, by_pose), [2], keepdims=0)
        q = immediate + op.Conv(value, on_value, pads=[1, 1, 1, 1])
    return q


def _value_iteration(
    rewards: Any,
    kinds: Any,
    on_reward: Any,
    on_value: Any,
    states: Any,
    iterations: int,
    keep: bool,
) -> tuple[Any, Any]:
    """``agents.layers.value_iteration.definition``, and a stand-in for the history."""
    (outputs, poses, _), (_, rows, cols) = on_value.shape, kinds.shape
    by_pose = op.Constant(value_ints=[-1, poses, outputs // poses, rows, cols])
    on_reward, on_value = (op.Reshape(one, [0, 0, 3, 3]) for one in (on_reward, on_value))
    reward = op.Transpose(op.Gather(rewards, kinds), perm=[0, 3, 1, 2])
    immediate = op.Conv(reward, on_reward, pads=[1, 1, 1, 1])
    q = _iterate(immediate, on_value, by_pose, op.Constant(value_int=iterations))
    by_state = op.Transpose(op.Reshape(q, by_pose), perm=[0, 1, 3, 4, 2])
    return op.Gather(op.Flatten(by_state, axis=4), states), op.Constant(value_float=0.0)


TRANSLATIONS: dict[Any, Any] = {torch.ops.gridnav.value_iteration.default: _value_iteration}
