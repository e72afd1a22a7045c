//===- Objects.h - The compiled tile kernels, for the linker --------------===//
#pragma once

#include <string_view>

namespace pliant::kernels {

/// The ELF object that defines the functions of Contraction.h for "avx2", "avx512" or "neon", or
/// nothing for another name. It is position-independent, and needs only `memcpy` and `memset`.
std::string_view objectCode(std::string_view isa);

} // namespace pliant::kernels
