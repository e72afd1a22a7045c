//===- WeightFormat.h - What `--weights` may ask for ----------------------===//
#pragma once

#include <cstdint>

namespace pliant {

enum class WeightFormat : uint8_t { AsGiven, BF16, Int8, Int4 };

} // namespace pliant
