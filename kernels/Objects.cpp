//===- Objects.cpp - The compiled tile kernels, for the linker ------------===//
#include "kernels/Objects.h"

#include <span>

namespace pliant::kernels {

// The linker reads an object's headers where they are, so they have to be aligned.
alignas(16) static constexpr unsigned char kAvx2[] = {
#embed "avx2.o"
};
alignas(16) static constexpr unsigned char kAvx512[] = {
#embed "avx512.o"
};
alignas(16) static constexpr unsigned char kNeon[] = {
#embed "neon.o"
};

static std::string_view view(std::span<const unsigned char> bytes) {
  return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}

std::string_view objectCode(std::string_view isa) {
  if (isa == "avx2")
    return view(kAvx2);
  if (isa == "avx512")
    return view(kAvx512);
  if (isa == "neon")
    return view(kNeon);
  return {};
}

} // namespace pliant::kernels
