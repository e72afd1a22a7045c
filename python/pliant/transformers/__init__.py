"""Language models from Hugging Face's transformers.

>>> net = pliant.transformers.compile("HuggingFaceTB/SmolLM2-135M-Instruct", weights="int8")
>>> tokens = net.generate(**inputs, max_new_tokens=64)
"""

import os
from pathlib import Path

from pliant._versions import require

require("torch")
require("transformers")

from pliant import _module
from pliant.transformers import _folder
from pliant.transformers._compile import compile
from pliant.transformers._net import Net, rebuilt

__all__ = ["Net", "compile", "load"]


def load(
    folder: str | os.PathLike[str],
    threads: int | None = None,
    *,
    memory_limit: int | None = None,
    shared: bool = False,
) -> Net:
    """Load what `net.save_pretrained` wrote. The other arguments are those of `pliant.load`."""
    configs = _folder.read_configs(folder)
    path = Path(folder, _folder.MODULE)
    module = _module.load(path, threads=threads, memory_limit=memory_limit, shared=shared)
    return rebuilt(*configs, module)
