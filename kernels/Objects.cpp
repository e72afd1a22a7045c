//===- Objects.cpp - The compiled tile kernels, for the linker ------------===//
#include "kernels/Objects.h"

#include <span>

namespace pliant::kernels {

// The linker reads an object's headers where they are, so they have to be aligned.
alignas(16) static constexpr unsigned char kAvx2Object[] = {
#embed "Avx2.o"
};
alignas(16) static constexpr unsigned char kAvx512Object[] = {
#embed "Avx512.o"
};
alignas(16) static constexpr unsigned char kNeonObject[] = {
#embed "Neon.o"
};

static std::string_view view(std::span<const unsigned char> bytes) {
  return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}

std::string_view objectCode(InstructionSet set) {
  switch (set) {
  case InstructionSet::Avx2:
    return view(kAvx2Object);
  case InstructionSet::Avx512:
    return view(kAvx512Object);
  case InstructionSet::Neon:
    return view(kNeonObject);
  }
  __builtin_unreachable();
}

} // namespace pliant::kernels
