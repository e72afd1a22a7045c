//===- Module.cpp - Any bytes give either a module's file or an Error -----===//
// The code is never loaded: it is native, and is trusted like a shared library.
//===----------------------------------------------------------------------===//

#include "runtime/module/ModuleFile.h"
#include "runtime/support/Error.h"

#include <cstring>

using namespace pliant;

/// Makes the checksums right, as otherwise every mutation would end at them.
static std::string reseal(std::string file) {
  abi::ModuleHeader header;
  if (file.size() < sizeof header)
    return file;
  std::memcpy(&header, file.data(), sizeof header);
  header.fileBytes = file.size();
  const std::string_view table =
      std::string_view(file).substr(sizeof header, header.sectionCount * sizeof(abi::Section));
  for (size_t i = 0; i < table.size() / sizeof(abi::Section); ++i) {
    char *entry = &file[sizeof header + i * sizeof(abi::Section)];
    entry[offsetof(abi::Section, flags)] &= ~abi::Section::Checksummed;
    // Kind 0 is unknown, and so is skipped.
    if (char &kind = entry[offsetof(abi::Section, kind)];
        kind == static_cast<char>(abi::SectionKind::Digests))
      kind = 0;
  }
  header.checksum = abi::checksumOf(header, table);
  std::memcpy(file.data(), &header, sizeof header);
  return file;
}

static bool opens(std::string_view file) {
  try {
    runtime::ModuleFile::copy(file).chosenCode();
    return true;
  } catch (const runtime::Error &) {
    return false;
  }
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  if (!opens({data, size}))
    opens(reseal({data, size}));
  return 0;
}
