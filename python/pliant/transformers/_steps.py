"""Make what `generate` does between two steps cheap. A small model's step takes only 3 ms."""

import ctypes
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import transformers as hf

# Unlike `torch.set_num_threads`, this affects only the thread that calls it.
_set_threads = getattr(ctypes.CDLL(torch._C.__file__), "omp_set_num_threads", lambda count: None)


@contextmanager
def torch_on_this_thread() -> Iterator[None]:
    """PyTorch shares an op on the logits between threads, which then spin into the next step."""
    count = torch.get_num_threads()
    _set_threads(1)
    try:
        yield
    finally:
        _set_threads(count)


#: The tokens that each of these processors forbids after a sequence of some length, if any. They
#: would test each word of the vocabulary, which takes 1.5 ms for 49,000.
_BANS: dict[type, Callable[[Any, int], torch.Tensor | None]] = {
    hf.MinLengthLogitsProcessor: lambda it, n: it.eos_token_id if n < it.min_length else None,
    hf.MinNewTokensLengthLogitsProcessor: lambda it, n: (
        it.eos_token_id if n < it.prompt_length_to_skip + it.min_new_tokens else None
    ),
    hf.SuppressTokensLogitsProcessor: lambda it, n: it.suppress_tokens,
    hf.SuppressTokensAtBeginLogitsProcessor: lambda it, n: (
        it.begin_suppress_tokens if n == it.begin_index else None
    ),
}


class Processors(hf.LogitsProcessorList):  # type: ignore[misc]
    def __call__(self, ids: torch.Tensor, scores: torch.Tensor, **kwargs: Any) -> torch.Tensor:
        for processor in self:
            if (banned := _BANS.get(type(processor))) is None:
                scores = hf.LogitsProcessorList([processor])(ids, scores, **kwargs)
            elif (tokens := banned(processor, ids.shape[-1])) is not None:
                array = scores.numpy().copy()
                known = [x for x in tokens.numpy().ravel().tolist() if 0 <= x < array.shape[-1]]
                array[..., known] = -np.inf
                scores = torch.from_numpy(array)
        return scores


class Criteria(hf.StoppingCriteriaList):  # type: ignore[misc]
    """Tests the two that every call has on plain numbers."""

    def __call__(self, ids: torch.Tensor, scores: Any, **kwargs: Any) -> torch.Tensor:
        if kwargs:
            return super().__call__(ids, scores, **kwargs)
        rows, length = ids.shape
        is_done = np.zeros(rows, bool)
        for it in self:
            if type(it) is hf.EosTokenCriteria:
                is_done |= (ids.numpy()[:, -1:] == it.eos_token_id.numpy()).any(1)
            # It also warns of a length that the model was not trained for.
            elif type(it) is not hf.MaxLengthCriteria or length >= min(
                it.max_length, it.max_position_embeddings or it.max_length
            ):
                is_done |= np.asarray(it(ids, scores))
        return torch.from_numpy(is_done)


class GreedyScores:
    """Scores of which only the `argmax` is wanted. NumPy finds it ten times as fast."""

    def __init__(self, scores: torch.Tensor) -> None:
        self._scores = scores

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        scores = args[0]._scores
        if function is torch.argmax and kwargs == {"dim": -1} and scores.dtype == torch.float32:
            return torch.from_numpy(scores.numpy().argmax(-1))
        return function(scores, *args[1:], **kwargs or {})


def output_of(kind: Any, **fields: Any) -> Any:
    """As `kind(**fields)`, which lists the fields of the class for each one that it sets."""
    output = kind.__new__(kind)
    vars(output).update(fields)
    for name, value in fields.items():
        if value is not None:
            OrderedDict.__setitem__(output, name, value)
    return output
