"""How a model numbers its tokens when a call gives no `position_ids`.

The module always takes positions, since `generate` gives them. For other calls, the net has to know
the model's own rule.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils._pytree import tree_leaves
from transformers.modeling_layers import GradientCheckpointingLayer

#: Each takes the mask of all the tokens, and the number of those that are cached.
RULES: dict[str, Callable[[NDArray[Any], int], NDArray[Any]]] = {
    "all tokens": lambda mask, past: np.arange(past, mask.shape[1])[None],
    "unmasked tokens": lambda mask, past: (mask.cumsum(1) * mask - 1)[:, past:],
}


class _ReachedLayer(Exception):
    pass


def _stop(layer: Any, args: Any, kwargs: Any) -> None:
    raise _ReachedLayer(args, kwargs)


def _first_layer_inputs(model: Any, **inputs: torch.Tensor) -> list[torch.Tensor]:
    layers = (x for x in model.modules() if isinstance(x, GradientCheckpointingLayer))
    hooks = [layer.register_forward_pre_hook(_stop, with_kwargs=True) for layer in layers]
    try:
        with torch.no_grad():
            return [model(**inputs, use_cache=False)[0]]
    except _ReachedLayer as reached:
        return [
            x for x in tree_leaves(reached.args) if torch.is_tensor(x) and x.is_floating_point()
        ]
    finally:
        for hook in hooks:
            hook.remove()


def find_rule(model: Any) -> str | None:
    """The rule that gives the model's first layer what it gets without positions, if any does."""
    mask = np.array([[0, 0, 1, 1, 1]])
    inputs = {"input_ids": torch.full(mask.shape, 2), "attention_mask": torch.from_numpy(mask)}
    wanted = _first_layer_inputs(model, **inputs)
    for name, rule in RULES.items():
        try:
            got = _first_layer_inputs(model, **inputs, position_ids=torch.from_numpy(rule(mask, 0)))
        except IndexError:
            continue
        if all(map(torch.equal, got, wanted)):
            return name
    return None
