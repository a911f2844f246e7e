"""Kernels as torch operators. A tracer would take the output of any other kernel for a constant."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

Function = Callable[..., Any]


def operator(schema: str, fake: Function) -> Callable[[Function], Any]:
    """Makes a function of NumPy arrays the operator ``torch.ops.gridnav.NAME``, for any device.

    ``torch.library.custom_op`` does the same, but imports the compiler at its first call.

    Args:
        schema: Its arguments and results, in torch's notation.
        fake: Gives empty results of the right shapes and types.
    """

    def register(function: Function) -> Any:
        name = function.__name__.lstrip("_")

        def on_tensors(*arguments: Any) -> Any:
            device, results = arguments[0].device, function(*map(_as_array, arguments))
            if isinstance(results, tuple):
                return tuple(torch.from_numpy(result).to(device) for result in results)
            return torch.from_numpy(results).to(device)

        torch.library.define(f"gridnav::{name}", schema)
        torch.library.impl(f"gridnav::{name}", "default", on_tensors)
        torch.library.register_fake(f"gridnav::{name}", fake)
        return getattr(torch.ops.gridnav, name).default

    return register


def _as_array(argument: Any) -> Any:
    return argument.contiguous().numpy(force=True) if isinstance(argument, Tensor) else argument


def add_gradient(forward: Any, backward: Function, definition: Function) -> Function:
    """Tells autograd how to differentiate an operator, and returns a function for its first result.

    Args:
        forward: The operator. Its tensors come first, and any further results are for ``backward``.
        backward: Takes the gradient, the further results and the operator's arguments. It gives a
            gradient for each floating-point tensor among those arguments.
        definition: The first result in plain torch. It serves second derivatives, as in TRPO,
            for which a kernel would leave no graph; and forward mode, which an operator ignores.
    """

    def save(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        notes = output[1:] if isinstance(output, tuple) else ()
        ctx.notes, ctx.numbers = len(notes), [one for one in inputs if not isinstance(one, Tensor)]
        ctx.mark_non_differentiable(*notes)
        ctx.set_materialize_grads(False)  # Or each note would get a gradient of zeros.
        ctx.save_for_backward(*notes, *(one for one in inputs if isinstance(one, Tensor)))

    def differentiate(ctx: Any, gradient: Tensor | None, *_: Any) -> tuple[Tensor | None, ...]:
        if gradient is None:
            return (None,) * len(ctx.needs_input_grad)
        saved = *ctx.saved_tensors, *ctx.numbers
        arguments = saved[ctx.notes :]
        if torch.is_grad_enabled():
            answered = ctx.needs_input_grad
            # Through views, so that no gradient is counted along a path between two arguments.
            pairs = list(zip(arguments, answered, strict=True))
            views = [one.view_as(one) if wanted else one for one, wanted in pairs]
            inputs = [one for one, wanted in zip(views, answered, strict=True) if wanted]
            options = {"create_graph": True, "materialize_grads": True}
            found = iter(torch.autograd.grad(definition(*views), inputs, gradient, **options))
        else:
            answered = [isinstance(one, Tensor) and one.is_floating_point() for one in arguments]
            found = iter(backward(gradient, *saved))
        return tuple(next(found) if one else None for one in answered)

    def first_result(*arguments: Any) -> Tensor:
        if any(map(has_tangent, arguments)):
            return definition(*arguments)
        results = forward(*arguments)
        return results[0] if isinstance(results, tuple) else results

    torch.library.register_autograd(forward, differentiate, setup_context=save)
    return first_result


def has_tangent(value: Any) -> bool:
    """Whether a forward-mode derivative is being taken through it."""
    return isinstance(value, Tensor) and unpack_dual(value).tangent is not None


def is_traced() -> bool:
    """Whether torch is recording a graph, in which no branch may depend on a tensor's values."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing()
