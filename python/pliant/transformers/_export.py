"""Export the model that transformers defines, as functions of plain tensors.

`main` serves prompts and steps alike. An encoder-decoder has `encode` too.
"""

import copy
import inspect
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import nn
from torch._dynamo.exc import UserError
from torch.export import Dim, ExportedProgram
from torch.export.dynamic_shapes import refine_dynamic_shapes_from_suggested_fixes
from transformers import DynamicCache, EncoderDecoderCache
from transformers.cache_utils import DynamicLayer, get_layer_types_and_kwargs
from transformers.modeling_outputs import BaseModelOutput

from pliant.transformers._names import CROSS, PAST, cache_names
from pliant.transformers._precision import Precision

Tensors = dict[str, torch.Tensor]
#: For each tensor of the cache by its name: the number of heads, and the size of one.
Heads = dict[str, tuple[int, int]]

#: The examples' sizes differ from each other, and from 0 and 1, which export takes for constants.
_SIZES = {"batch": 2, "new": 5, "past": 7, "total": 12, "kept": 3}
_SIZES |= {"new_source": 4, "past_source": 9, "source": 13}
_SUMS = "total", "source"


def private_copy(model: Any) -> Any:
    """A copy on the CPU, which shares at most the memory of its weights with `model`."""
    shared = {id(x): nn.Parameter(x.detach(), requires_grad=False) for x in model.parameters()}
    return copy.deepcopy(model, shared).cpu()


def for_inference(model: Any) -> Any:
    """Of transformers' ways to compute attention and experts, these can be exported."""
    if model.config._attn_implementation not in ("eager", "sdpa"):
        model.set_attn_implementation("eager")
    if model.config._experts_implementation != "grouped_mm":
        model.set_experts_implementation(model.get_correct_experts_implementation(None))
    return model.eval()


class _Function(nn.Module):  # type: ignore[misc]
    """Computes `function(model, inputs, dtype)`.

    For f32, other weights are converted in the graph. A model of 16 bits is taken as it is, since
    it keeps some tensors in f32 on purpose.
    """

    def __init__(self, model: nn.Module, function: Callable[..., Any], dtype: torch.dtype) -> None:
        super().__init__()
        self.model, self.function, self.dtype = model, function, dtype

    def name_arguments(self, names: Iterable[str]) -> None:
        """An older PyTorch cannot export `**kwargs` with dynamic sizes."""
        forward: Any = partial(self._forward)
        forward.__signature__ = inspect.Signature(
            [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names]
        )
        self.forward = forward

    def _is_converted(self, tensor: torch.Tensor) -> bool:
        return bool(tensor.is_floating_point() and tensor.dtype != self.dtype == torch.float32)

    def _forward(self, **kwargs: torch.Tensor) -> Any:
        weights = {n: w.float() for n, w in self.model.named_parameters() if self._is_converted(w)}
        # A buffer that a call writes to, as a long rotary embedding's is, is that call's own.
        weights |= {
            name: buffer.float() if self._is_converted(buffer) else buffer.clone()
            for name, buffer in self.model.named_buffers()
        }
        with torch.nn.utils.stateless._reparametrize_module(self.model, weights, tie_weights=True):
            return self.function(self.model, kwargs, self.dtype)


def _as(dtype: torch.dtype, tensor: torch.Tensor) -> torch.Tensor:
    """Even a conversion that changes nothing would add nodes to the graph."""
    return tensor if tensor.dtype == dtype else tensor.to(dtype)


def _export(function: _Function, inputs: dict[str, tuple[Any, ...]]) -> ExportedProgram:
    """Each input is its dtype and its sizes, of which the dynamic ones are names."""
    dims = {name: Dim(name, min=4 if name in _SUMS else 0) for name in _SIZES}
    examples = {
        name: torch.ones([_SIZES.get(size, size) for size in sizes], dtype=dtype)
        for name, (dtype, *sizes) in inputs.items()
    }
    dynamic = {
        name: {axis: dims[size] for axis, size in enumerate(sizes) if size in dims}
        for name, (_, *sizes) in inputs.items()
    }
    function.name_arguments(inputs)
    trace = partial(
        torch.no_grad()(torch.export.export),
        function,
        (),
        examples,
        prefer_deferred_runtime_asserts_over_guards=True,
    )
    # A model with a table of positions has a longest length. Export says what that is for the
    # lengths, and then for their sums.
    for _ in range(2):
        try:
            return trace(dynamic_shapes=dynamic)
        except UserError as error:
            advice = "".join(str(error).partition("Suggested fixes:")[1:]).partition("\n\n")[0]
            if not advice or not all("max=" in fix for fix in advice.splitlines()[1:]):
                raise
            dynamic = refine_dynamic_shapes_from_suggested_fixes(advice, dynamic)
    return trace(dynamic_shapes=dynamic)


class _Layer(DynamicLayer):  # type: ignore[misc]
    """Keeps every position. A sliding window is then only a mask."""

    def __init__(
        self, names: tuple[str, str], length: int, inputs: Tensors, results: Tensors
    ) -> None:
        super().__init__()
        self.names, self.length, self.inputs, self.results = names, length, inputs, results

    def get_seq_length(self) -> int:
        return self.length

    def update(self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any) -> Any:
        self.keys, self.values = map(self._appended, self.names, (keys, values))
        self.length += keys.shape[2]
        self.is_initialized = True
        return self.keys, self.values

    def _appended(self, name: str, new: torch.Tensor) -> torch.Tensor:
        past = self.inputs.get(name)
        if past is None or past.shape[1::2] != new.shape[1::2]:
            # This export then serves only to show the right shapes.
            past = new.new_zeros(*new.shape[:2], self.length, new.shape[3])
        stored = new
        if past.dtype != new.dtype:
            largest = torch.finfo(past.dtype).max
            stored = new.clamp(-largest, largest).to(past.dtype)
        self.results[name] = torch.cat([past, stored], dim=2)
        return _as(new.dtype, self.results[name])


def _cache(kind: str, model: Any, inputs: Tensors, results: Tensors) -> DynamicCache:
    length = next(x for name, x in inputs.items() if name.startswith(kind)).shape[2]
    cache = DynamicCache()

    def next_layer() -> _Layer:
        return _Layer(cache_names(kind, len(cache.layers)), length, inputs, results)

    cache.layer_class_to_replicate = next_layer
    for _ in range(_layer_count(model.config)):
        cache.layers.append(next_layer())
    return cache


def _layer_count(config: Any) -> int:
    return getattr(config, "num_decoder_layers", None) or len(layer_types(config))


def layer_types(config: Any) -> list[str]:
    types: list[str] = get_layer_types_and_kwargs(config.get_text_config(decoder=True))[0]
    return types


def takes(model: Any, argument: str) -> bool:
    return argument in inspect.signature(model.forward).parameters


def _logits(model: Any, kept: torch.Tensor, arguments: dict[str, Any]) -> torch.Tensor:
    """Those of the positions `kept`, without computing the others' if that can be helped."""
    if takes(model, "logits_to_keep"):
        return model(**arguments, logits_to_keep=kept).logits
    if (head := model.get_output_embeddings()) is None:
        return model(**arguments).logits[:, kept]
    with head.register_forward_pre_hook(lambda _, hidden: (hidden[0][:, kept],)):
        return model(**arguments).logits


def _decode(model: Any, inputs: Tensors, dtype: torch.dtype) -> Tensors:
    results: Tensors = {}
    ids, mask = inputs["input_ids"], inputs["attention_mask"]
    cache = _cache(PAST, model, inputs, results)
    torch._check(mask.shape[1] == cache.get_seq_length() + ids.shape[1])
    arguments = {"input_ids": ids, "attention_mask": mask.long()}
    if "position_ids" in inputs:
        arguments["position_ids"] = inputs["position_ids"]

    if model.config.is_encoder_decoder:
        # Every call projects the encoder's states into the cache. After the first, it gets none.
        cache = EncoderDecoderCache(cache, _cache(CROSS, model, inputs, results))
        cache.is_updated = dict.fromkeys(cache.is_updated, False)
        source = _as(dtype, inputs["encoder_hidden_states"])
        arguments = {f"decoder_{name}": value for name, value in arguments.items()}
        arguments["encoder_outputs"] = BaseModelOutput(source)
        if (mask := inputs.get("encoder_attention_mask")) is not None:
            known = cache.cross_attention_cache.get_seq_length()
            torch._check(mask.shape[1] == known + source.shape[1])
            arguments["attention_mask"] = mask.long()

    arguments |= {"cache": cache, "use_cache": True, "return_dict": True}
    logits = _logits(model, inputs["logits_to_keep"], arguments)
    return {"logits": _as(torch.float32, logits), **results}


def _likely_heads(config: Any) -> Heads:
    layers = config.get_text_config(decoder=True).per_layer_config
    guess: Heads = {}
    for index in range(_layer_count(config)):
        layer = layers[min(index, len(layers) - 1)]
        heads = getattr(layer, "num_attention_heads", 1)
        size = getattr(layer, "head_dim", None) or getattr(layer, "hidden_size", 1) // heads
        heads = getattr(layer, "num_key_value_heads", None) or heads
        for kind in [PAST, CROSS] if config.is_encoder_decoder else [PAST]:
            guess |= dict.fromkeys(cache_names(kind, index), (heads, size))
    return guess


def result_examples(program: ExportedProgram) -> Tensors:
    examples = [node.meta["val"] for node in program.graph.output_node().args[0]]
    results: Tensors = program.call_spec.out_spec.unflatten(examples)
    return results


def _export_decoder(
    model: Any, precision: Precision, source: dict[str, tuple[Any, ...]]
) -> ExportedProgram:
    inputs: dict[str, tuple[Any, ...]] = {
        "input_ids": (torch.int64, "batch", "new"),
        "attention_mask": (torch.bool, "batch", "total"),
    }
    if takes(model, "decoder_position_ids" if source else "position_ids"):
        inputs["position_ids"] = torch.int64, "batch", "new"
    inputs |= {"logits_to_keep": (torch.int64, "kept"), **source}

    def export_with(heads: Heads) -> tuple[ExportedProgram, Heads]:
        cache = {
            name: (precision.cache, "batch", count, "past" if PAST in name else "past_source", size)
            for name, (count, size) in heads.items()
        }
        program = _export(_Function(model, _decode, precision.activations), inputs | cache)
        _, *results = result_examples(program).items()
        return program, {name: tuple(x.shape[1::2]) for name, x in results}

    # Only the model's code knows what it caches. Where the guess is wrong, the first export tells.
    guess = _likely_heads(model.config)
    program, found = export_with(guess)
    return program if found == guess else export_with(found)[0]


def _encode(model: Any, inputs: Tensors, dtype: torch.dtype) -> Tensors:
    if "attention_mask" in inputs:
        inputs = inputs | {"attention_mask": inputs["attention_mask"].long()}
    else:
        inputs = {"input_features": _as(dtype, inputs["input_features"])}
    states = model.get_encoder()(**inputs, return_dict=True).last_hidden_state
    return {"hidden_states": _as(torch.float32, states)}


def export(model: Any, precision: Precision) -> dict[str, ExportedProgram]:
    """Whatever the precision, the floats that go in and come out are f32, but for the cache."""
    if not model.config.is_encoder_decoder:
        return {"main": _export_decoder(model, precision, {})}

    source: dict[str, tuple[Any, ...]] = {}
    inputs: dict[str, tuple[Any, ...]]
    if model.main_input_name == "input_ids":
        inputs = {"input_ids": (torch.int64, "batch", "source")}
        inputs["attention_mask"] = source["encoder_attention_mask"] = torch.bool, "batch", "source"
    else:
        # The convolutions halve the number of frames.
        frames = 2 * model.config.max_source_positions
        inputs = {"input_features": (torch.float32, "batch", model.config.num_mel_bins, frames)}
    encoder = _export(_Function(model, _encode, precision.activations), inputs)
    width = result_examples(encoder)["hidden_states"].shape[2]
    source["encoder_hidden_states"] = torch.float32, "batch", "new_source", width
    return {"main": _export_decoder(model, precision, source), "encode": encoder}
