"""A saved net: its module, its configurations and its tokenizer."""

import copy
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import transformers
from huggingface_hub import snapshot_download
from transformers import AutoConfig, GenerationConfig
from transformers.utils import cached_file

from pliant._errors import LoadError, SaveError

MODULE = "model.pliant"
_TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "tokenizer.model",
    "spiece.model",
    "vocab.json",
    "merges.txt",
    "added_tokens.json",
    "special_tokens_map.json",
    "normalizer.json",
    "chat_template.jinja",
    "preprocessor_config.json",
    "processor_config.json",
)


def holds_net(folder: str | os.PathLike[str]) -> bool:
    return Path(folder, MODULE).is_file()


def save(folder: str | os.PathLike[str], architecture: type, net: Any) -> None:
    # `load` has only transformers' own classes to choose from.
    own = (x for x in architecture.__mro__ if x.__module__.startswith("transformers.models."))
    if not (known := next(own, None)):
        raise SaveError(
            f"{architecture.__name__} is not a class of transformers, so it cannot load"
        )
    Path(folder).mkdir(parents=True, exist_ok=True)
    net.module.save(Path(folder, MODULE))
    config = copy.deepcopy(net.config)
    config.architectures = [known.__name__]
    config.to_json_file(Path(folder, "config.json"))
    net.generation_config.to_json_file(Path(folder, "generation_config.json"))
    if config.name_or_path:
        _copy_tokenizer(config.name_or_path, getattr(config, "_commit_hash", None), Path(folder))


def _copy_tokenizer(source: str, revision: str | None, folder: Path) -> None:
    """Opening a model downloads none of these files."""
    if not Path(source).is_dir():
        with suppress(OSError, ValueError):
            snapshot_download(source, revision=revision, allow_patterns=list(_TOKENIZER_FILES))
    for name in _TOKENIZER_FILES:
        try:
            path = cached_file(source, name, revision=revision, local_files_only=True)
        except (OSError, ValueError):
            continue
        if path and Path(path).resolve() != (folder / name).resolve():
            shutil.copyfile(path, folder / name)


def read_configs(folder: str | os.PathLike[str]) -> tuple[type, Any, Any]:
    """The architecture, its configuration, and that of `generate`."""
    if not holds_net(folder):
        raise LoadError(
            f"{os.fspath(folder)}: there is no {MODULE}; a net's save_pretrained writes it, "
            "and pliant.transformers.compile opens a checkpoint"
        )
    try:
        config = AutoConfig.from_pretrained(folder)
        architecture = getattr(transformers, config.architectures[0])
        return architecture, config, GenerationConfig.from_pretrained(folder)
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise LoadError(f"{os.fspath(folder)}: cannot read the configuration: {error}") from error
