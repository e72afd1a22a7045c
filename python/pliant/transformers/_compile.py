"""From a model of transformers to a net."""

import os
import threading
from typing import Any, Literal

import torch

from pliant._compile import compile as compile_programs
from pliant.transformers import _checkpoint
from pliant.transformers._export import export, private_copy
from pliant.transformers._net import Net, as_net
from pliant.transformers._progress import showing

#: Loading and exporting both change global state of their libraries.
_ONE_AT_A_TIME = threading.Lock()


def compile(
    model: str | os.PathLike[str] | torch.nn.Module,
    weights: Literal["bf16", "int8", "int4"] | None = None,
    threads: int | None = None,
    *,
    target: str = "host",
    memory_limit: int | None = None,
    **options: Any,
) -> Net:
    """Compile a language model once, for prompts and steps at every batch and length.

    Args:
        model: A name on the Hugging Face Hub, a folder, or a model, which is left as it is.
        weights: Stores the weights so, and the cache in f16. By default, all is computed in f32.
        threads: As for `pliant.load`.
        target: As for `pliant.compile`.
        memory_limit: As for `pliant.load`. Caches count against it.
        options: For `from_pretrained`, such as `revision` or `token`.
    """
    with _ONE_AT_A_TIME:
        if isinstance(model, str | os.PathLike):
            model = _checkpoint.read_model(model, _checkpoint.read_config(model, options), options)
        model = private_copy(model)
        with showing(f"Exporting {type(model).__name__}"):
            programs = export(model, torch.float32 if weights is None else torch.float16)
    with showing("Compiling"):
        module = compile_programs(
            programs["main"], weights=weights, threads=threads, target=target, memory_limit=memory_limit
        )
    module._structure = None
    return as_net(model, module)
