//===- Key.cpp - All that decides a module, as a digest -------------------===//

#include "compiler/driver/cache/Key.h"

#include "compiler/ir/MappedFiles.h"
#include "runtime/support/Digest.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/TargetParser/Host.h"

#include <future>
#include <link.h>
#include <set>

namespace pliant::cache {

using llvm::StringRef;

Key &Key::operator<<(StringRef field) {
  hash.update(std::to_string(field.size()) + ":");
  hash.update(field);
  return *this;
}

std::string Key::str() const {
  llvm::BLAKE3 copy = hash;
  return llvm::toHex(copy.final(), /*LowerCase=*/true);
}

std::string digestOf(llvm::ArrayRef<char> contents) {
  // So 32 MiB are resident at a time. The last piece is always this thread's.
  constexpr size_t kPieceBytes = 8 << 20, kMostThreads = 4;
  const auto digestOfPiece = [](StringRef piece) { return (Key() << piece).str(); };
  Key key;
  for (StringRef rest(contents.data(), contents.size()); !rest.empty();) {
    std::vector<std::future<std::string>> others;
    for (; others.size() + 1 < kMostThreads && rest.size() > kPieceBytes;
         rest = rest.substr(kPieceBytes))
      others.push_back(std::async(digestOfPiece, rest.take_front(kPieceBytes)));
    const std::string last = digestOfPiece(rest.take_front(kPieceBytes));
    rest = rest.substr(kPieceBytes);
    for (std::future<std::string> &other : others)
      key << other.get();
    key << last;
    releasePages();
  }
  return key.str();
}

/// The executable counts by its bytes, which come from no stranger and so get the faster hash. Each
/// library counts by its notes, of which one is the linker's digest of it.
static void addBuild(Key &key) {
  const auto executable = llvm::MemoryBuffer::getFile("/proc/self/exe", /*IsText=*/false,
                                                      /*RequiresNullTerminator=*/false);
  if (!executable)
    throw std::system_error(executable.getError());
  key << static_cast<int64_t>(runtime::digestOf((*executable)->getBuffer()));
  dl_iterate_phdr(
      [](dl_phdr_info *object, size_t, void *key) {
        // The kernel's own object has nothing that the compiler computes with.
        if (StringRef(object->dlpi_name).starts_with("linux-"))
          return 0;
        for (const ElfW(Phdr) &segment : llvm::ArrayRef(object->dlpi_phdr, object->dlpi_phnum))
          if (segment.p_type == PT_NOTE)
            *static_cast<Key *>(key) << StringRef(
                std::bit_cast<const char *>(object->dlpi_addr + segment.p_vaddr), segment.p_filesz);
        return 0;
      },
      &key);
}

/// Whatever the target, constants are folded by code that runs here.
static void addHost(Key &key) {
  std::set<std::string> features;
  for (const auto &[name, isPresent] : llvm::sys::getHostCPUFeatures())
    if (isPresent)
      features.emplace(name);
  key << llvm::join(features, ",");
}

/// Every field is named, so that a new one cannot be forgotten here.
static void addOptions(Key &key, const CompileOptions &options) {
  [[maybe_unused]] const auto &[import, state, target, emit, reference, weights, emulate, vendor,
                                progress, usesCache, takeCached] = options;
  [[maybe_unused]] const auto &[dimensions, kept, offer, selfChecking, warn] = import;
  assert(emit == Phase::Module && !vendor && "only plain modules are cached");

  key << target << reference << static_cast<int64_t>(weights) << emulate << selfChecking;
  for (const auto &[input, output] : state)
    key << "state" << input << output;
  for (const auto &[name, bounds] : dimensions)
    key << "dim" << name << bounds.lowest << bounds.highest;
  for (const std::string &name : kept)
    key << "keep" << name;
}

Key keyOfCompiler(llvm::ArrayRef<Target> levels, const CompileOptions &options) {
  Key key;
  addBuild(key);
  addHost(key);
  for (const Target &level : levels)
    key << "level" << level.triple << level.cpu << llvm::join(level.features, ",");
  addOptions(key, options);
  return key;
}

} // namespace pliant::cache
