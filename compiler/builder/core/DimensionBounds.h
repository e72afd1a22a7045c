//===- DimensionBounds.h - The sizes that an input's dimension may have ---===//
#pragma once

#include <cstdint>

namespace pliant {

/// Inclusive. Equal bounds pin a size.
struct DimensionBounds {
  int64_t lowest, highest;
};

} // namespace pliant
