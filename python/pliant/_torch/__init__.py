"""PyTorch programs. Each is written out in the Torch dialect, which the compiler reads."""

from pliant._versions import require

require("torch")
