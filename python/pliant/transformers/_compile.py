"""From a model of transformers to a net."""

import os
import re
import threading
import traceback
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from transformers import GenerationMixin, PreTrainedModel

from pliant._command import compile_saved, executable
from pliant._errors import CompileError
from pliant._module import LoadOptions
from pliant._torch.exported import write_program
from pliant._torch.text import Text
from pliant.transformers import _checkpoint, _export, _positions, _precision, _rewrite
from pliant.transformers._net import Net, as_net
from pliant.transformers._progress import showing

#: Loading and exporting both change global state of their libraries.
_ONE_AT_A_TIME = threading.Lock()
#: The kinds of layer whose state is the keys and values of the positions, or nothing.
_ATTENTION = {"full_attention", "sliding_attention", "chunked_attention", "dummy"}


def _unsupported(name: str, missing: Sequence[str]) -> CompileError:
    return CompileError("\n  - ".join([f"{name} is not supported:", *missing]))


def _missing_for_config(config: Any) -> list[str]:
    """What can be told before any weight is downloaded."""
    missing = []
    if others := sorted(set(_export.layer_types(config)) - _ATTENTION):
        missing.append(f"it has layers whose state is not keys and values: {', '.join(others)}")
    rope = getattr(config.get_text_config(decoder=True), "rope_parameters", None)
    if re.search(r"'rope_type': '\w*dynamic", str(rope)):
        missing.append("its rotary embedding is 'dynamic', and so depends on earlier calls")
    if getattr(config, "quantization_config", None):
        missing.append("its weights are quantized already; compile the float model with `weights=`")
    return missing


def _missing_for_model(model: Any) -> list[str]:
    missing = _missing_for_config(model.config)
    if not isinstance(model, GenerationMixin):
        missing.append("it cannot generate; export it with torch.export for pliant.compile")
    elif not model._supports_default_dynamic_cache():
        missing.append("it keeps its state in a cache of its own kind")
    is_speech = hasattr(model.config, "num_mel_bins") and hasattr(
        model.config, "max_source_positions"
    )
    if model.main_input_name != ("input_features" if is_speech else "input_ids"):
        missing.append(f"its input is `{model.main_input_name}`, not tokens or a mel spectrogram")
    if any(weight.is_meta for weight in model.parameters()):
        missing.append("some of its weights are not in memory")
    return missing


def _why_not_exported(error: Exception) -> str:
    frames = [x for x in traceback.extract_tb(error.__traceback__) if "modeling_" in x.filename]
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    reason = str(error).strip().partition("\n\n")[0]
    return f"torch.export cannot trace it{place}: {type(error).__name__}: {reason}"


def _write(model: Any, precision: _precision.Precision) -> tuple[dict[str, Text], list[str]]:
    """The text of each function, and the names of the state in the order of `main`'s results."""
    name = type(model).__name__
    try:
        programs = _export.export(model, precision)
    except Exception as error:
        raise _unsupported(name, [_why_not_exported(error)]) from error
    texts, missing = {}, []
    for function, program in programs.items():
        _rewrite.drop_writes(program)
        _rewrite.settle_inferred_sizes(program)
        _rewrite.admit_small_sizes(program)
        try:
            texts[function], _ = write_program(program)
        except CompileError as error:
            missing.append(f"in its {'decoder' if function == 'main' else 'encoder'}, {error}")
    if missing:
        raise _unsupported(name, missing)
    _, *state = _export.result_examples(programs["main"])
    return texts, state


def _save(texts: dict[str, Text], model: Any, directory: Path) -> dict[str, str]:
    paths = {}
    for function, text in texts.items():
        (directory / function).mkdir()
        paths[function] = text.save(directory / function)
    # The compiler has its own copy now, so it never runs beside a checkpoint that we opened.
    for weight in model.parameters():
        if type(weight) is torch.nn.Parameter:
            weight.data = torch.empty(0)
    return paths


def _opened(model: Any, target: str, options: dict[str, Any]) -> Any:
    """A model that is ours to change."""
    if is_named := isinstance(model, str | os.PathLike):
        config = _checkpoint.read_config(model, options)
        if missing := _missing_for_config(config):
            raise _unsupported(os.fspath(model), missing)
        model = _checkpoint.read_model(model, config, options, is_for_gpu=_precision.is_gpu(target))
    elif not isinstance(model, PreTrainedModel) or isinstance(model, Net):
        found = "a net that is compiled already" if isinstance(model, Net) else type(model).__name__
        raise CompileError(f"a model is a name, a folder or a PreTrainedModel, not {found}")
    elif options:
        raise TypeError(f"{', '.join(options)}: only a name or a folder takes options for loading")
    if missing := _missing_for_model(model):
        raise _unsupported(type(model).__name__, missing)
    return model if is_named else _export.private_copy(model)


def compile(
    model: str | os.PathLike[str] | torch.nn.Module,
    weights: Literal["bf16", "int8", "int4"] | None = None,
    threads: int | None = None,
    *,
    target: str = "host",
    memory_limit: int | None = None,
    emulate: bool = False,
    cache: bool = True,
    **options: Any,
) -> Net:
    """Compile a language model once, for prompts and steps at every batch and length.

    Args:
        model: A name on the Hugging Face Hub, a folder, or a model, which is left as it is.
        weights: Stores the weights so, and the cache in 16 bits.
        threads: As for `pliant.load`.
        target: As for `pliant.compile`. A CPU computes in f32, and a GPU in the model's dtype.
        memory_limit: As for `pliant.load`. Caches count against it.
        emulate: As for `pliant.compile`.
        cache: As for `pliant.compile`.
        options: For `from_pretrained`, such as `dtype`, `revision` or `token`.
    """
    # These would otherwise be found wrong only after the download and the export.
    executable()
    if weights not in (None, "bf16", "int8", "int4"):
        raise CompileError(f"weights must be None, 'bf16', 'int8' or 'int4', not {weights!r}")
    load_options = LoadOptions(threads, memory_limit, lazy=target != "host")

    with _ONE_AT_A_TIME:
        own = _export.for_inference(_opened(model, target, options))
        with showing(f"Exporting {type(own).__name__}"):
            texts, state = _write(own, _precision.choose(own, target, weights))
    is_probed = _export.takes(own, "position_ids") and not own.config.is_encoder_decoder
    own.config.pliant_positions = _positions.find_rule(own) if is_probed else "all tokens"

    flags = [f"--target={target}", *([f"--weights={weights}"] if weights else [])]
    flags += ["--emulate"] if emulate else []
    flags += [] if cache else ["--no-cache"]
    flags += [f"--state={name}=main:result{place}" for place, name in enumerate(state, 1)]
    with showing("Compiling"):
        # A copy lies in huge pages, from which a step reads the weights a tenth faster.
        module = compile_saved(partial(_save, texts, own), "", flags, load_options, shared=False)
    return as_net(own, module)
