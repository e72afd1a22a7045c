//===- Digest.h - A fast hash of many bytes -------------------------------===//
#pragma once

#include <cstdint>
#include <string_view>

namespace pliant::runtime {

/// 64-bit XXH3, with no seed. Saved modules depend on it.
uint64_t digestOf(std::string_view bytes);

} // namespace pliant::runtime
