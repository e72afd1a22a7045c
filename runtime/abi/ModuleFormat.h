//===- ModuleFormat.h - The layout of a .pliant file ----------------------===//
// A header, a table of sections, then the sections. Saved modules depend on
// every layout here. New data goes in a new kind of section, which an older
// runtime skips unless it is marked as required. See docs/module-format.md.
//===----------------------------------------------------------------------===//
#pragma once

#include "runtime/abi/Calls.h"
#include "runtime/abi/DeviceCode.h"
#include "runtime/abi/Signature.h"
#include "runtime/abi/State.h"

#include <bit>

namespace pliant::abi {

static_assert(std::endian::native == std::endian::little, "modules are little-endian");

inline constexpr std::array<char, 8> kModuleMagic = {'\x89', 'P', 'L', 'I', 'A', 'N', 'T', '\n'};
inline constexpr uint32_t kModuleVersion = 2;

struct ModuleHeader {
  std::array<char, 8> magic = kModuleMagic;
  uint32_t version = kModuleVersion;
  uint32_t sectionCount = 0;
  uint64_t fileBytes = 0;
  /// Of the fields above, and then the section table.
  uint64_t checksum = 0;
};

enum class SectionKind : uint32_t {
  Requirements = 1,
  Signatures,
  /// One for each level, in their order. No other kind may be repeated.
  Code,
  Weights,
  DeviceCode,
  Description,
  /// The last one: the XXH3 of each `kDigestedBytes` of the file before it, and of the remainder.
  Digests,
  /// From version 2 on. Before it, there is one level, which the requirements describe.
  Levels,
  /// The `Ties` of each function. Only in a module that has state.
  State
};

struct Section {
  enum Flags : uint32_t { Required = 1, Checksummed = 2 };

  SectionKind kind;
  uint32_t flags;
  uint64_t offset, bytes;
  uint64_t checksum;
};

static_assert(sizeof(ModuleHeader) == 32 && sizeof(Section) == 32);

/// The weights' offset is a multiple of it. Huge pages need no more, as the whole file is mapped.
inline constexpr uint64_t kWeightAlignment = 4096;

/// Small enough to stay in a cache, and to spread a module of any weight over threads.
inline constexpr uint64_t kDigestedBytes = 1 << 20;

/// The size of the `Digests` section that starts at `offset`.
constexpr uint64_t digestBytesFor(uint64_t offset) {
  return (offset + kDigestedBytes - 1) / kDigestedBytes * sizeof(uint64_t);
}

/// 64-bit FNV-1a. Pass an earlier result as `hash` to continue it.
constexpr uint64_t checksumOf(std::string_view bytes, uint64_t hash = 0xcbf29ce484222325) {
  for (const char byte : bytes)
    hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return hash;
}

inline uint64_t checksumOf(const ModuleHeader &header, std::string_view sectionTable) {
  const std::string_view fields(reinterpret_cast<const char *>(&header),
                                sizeof header - sizeof header.checksum);
  return checksumOf(sectionTable, checksumOf(fields));
}

inline constexpr int64_t kServiceCount = sizeof(Services) / sizeof(void (*)());

/// The least that a module asks of the machine and of the runtime.
struct Requirements {
  /// The name given to `--target`. Only a label.
  std::string target;
  /// As LLVM spells them: "x86_64", and "avx2".
  std::string architecture;
  std::vector<std::string> features;
  /// How many entries of `Services` the code may use.
  int64_t services = kServiceCount;
};

/// The machines that one of a module's code sections is for. The loader takes the last that fits.
struct Level {
  /// The target that has only this level. Only a label.
  std::string name;
  std::vector<std::string> features;
};

// The fields of each record in their stored order, for both the writer and the reader. A number,
// a bool or an enumerator takes 8 bytes. A string or a list is its length and then its items.

void visitFields(Requirements &it, auto &visit) {
  visit(it.target, it.architecture, it.features, it.services);
}
void visitFields(Level &it, auto &visit) { visit(it.name, it.features); }
void visitFields(DeviceKernel &it, auto &visit) { visit(it.name, it.sharedBytes, it.canFail); }
void visitFields(DeviceCode &it, auto &visit) {
  visit(it.driver, it.kernels, it.messages, it.image);
}
void visitFields(Dimension &it, auto &visit) { visit(it.size, it.label); }
void visitFields(ValueSignature &it, auto &visit) {
  visit(it.name, it.dtype, it.shape, it.isSequence, it.isOptional);
}
void visitFields(FunctionSignature &it, auto &visit) { visit(it.name, it.inputs, it.outputs); }

} // namespace pliant::abi
