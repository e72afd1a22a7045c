"""Notice when a tensor's elements change, without reading them.

A tensor's version counts most writes, but not those through `.data`. So its memory is also marked
as copy-on-write. Having no second owner, it is never copied: the first write only clears the mark.
"""

from collections.abc import Hashable
from contextlib import suppress
from weakref import WeakKeyDictionary

import torch

# For each storage: a token that is replaced after each write, and whether it took the mark.
_tokens: WeakKeyDictionary[torch.UntypedStorage, tuple[object, bool]] = WeakKeyDictionary()


def state_of(tensor: torch.Tensor) -> Hashable:
    """Equal to an earlier one only if the tensor has the same memory, and that was not written."""
    storage = tensor.untyped_storage()
    token, is_marked = _tokens.get(storage, (None, False))
    if token is None or (is_marked and not torch._C._is_cow_tensor(tensor)):
        # Memory that PyTorch does not own, such as NumPy's or a file's, cannot be marked.
        with suppress(RuntimeError):
            tensor._lazy_clone()
        token, is_marked = _tokens[storage] = object(), torch._C._is_cow_tensor(tensor)
    return token, tensor.storage_offset(), 0 if tensor.is_inference() else tensor._version
