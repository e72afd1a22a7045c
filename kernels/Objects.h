//===- Objects.h - The compiled tile kernels, for the linker --------------===//
#pragma once

#include "kernels/InstructionSets.h"

#include <string_view>

namespace pliant::kernels {

/// The ELF object that defines the functions of Contraction.h. It is position-independent, and
/// needs only `memcpy` and `memset`.
std::string_view objectCode(InstructionSet set);

} // namespace pliant::kernels
