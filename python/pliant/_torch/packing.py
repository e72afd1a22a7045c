"""How this process's PyTorch packs 4-bit weights, which depends on the CPU."""

from functools import cache

import torch
from torch.utils._python_dispatch import _disable_current_modes


@cache
def int4_packing() -> tuple[int, bool]:
    """The rows in a panel, and whether the two rows in a byte are half a panel apart.

    `Int4Packing` in the compiler describes the layout.
    """

    def packed_with_one_at(row: int, column: int) -> list[int]:
        with _disable_current_modes():
            codes = torch.zeros(64, 2, dtype=torch.int32, device="cpu")
            codes[row, column] = 1
            packed = torch.ops.aten._convert_weight_to_int4pack_for_cpu(codes, 1)
            return list(packed.flatten().tolist())

    bytes_in_column = packed_with_one_at(0, 1).index(1)
    return 2 * bytes_in_column, packed_with_one_at(1, 0)[0] == 0
