//===- ModuleFile.cpp - Read and check a module's file --------------------===//

#include "runtime/ModuleFile.h"

#include "runtime/Descriptor.h"
#include "runtime/Error.h"
#include "runtime/Machine.h"
#include "runtime/Memory.h"

#include <cstring>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

namespace pliant::runtime {
namespace {

[[noreturn]] void damaged(const char *symptom) {
  raise(PLIANT_INVALID_MODULE, "the module is damaged: ", symptom);
}

class Decoder {
public:
  explicit Decoder(std::string_view bytes) : rest(bytes) {}

  void operator()(auto &...fields) { (get(fields), ...); }

  std::string_view take(uint64_t bytes) {
    if (bytes > rest.size())
      damaged("a record runs past its end");
    const std::string_view taken = rest.substr(0, bytes);
    rest.remove_prefix(bytes);
    return taken;
  }

  template <typename T>
  T take() {
    T value;
    take(sizeof value).copy(reinterpret_cast<char *>(&value), sizeof value);
    return value;
  }

private:
  void get(int64_t &number) { number = take<int64_t>(); }
  void get(bool &flag) { flag = take<int64_t>() != 0; }
  void get(std::string &text) { text = take(take<uint64_t>()); }
  void get(DType &dtype) {
    const auto number = take<uint64_t>();
    if (number >= kDTypes.size())
      raise(PLIANT_UNSUPPORTED, "the module needs a newer runtime: it uses element type ", number);
    dtype = static_cast<DType>(number);
  }
  /// The list grows only as items are read, so a wrong length cannot exhaust memory.
  template <typename T>
  void get(std::vector<T> &items) {
    for (auto count = take<uint64_t>(); count > 0; --count)
      get(items.emplace_back());
  }
  void get(auto &record) { abi::visitFields(record, *this); }

  std::string_view rest;
};

/// Returns the section table.
std::string_view checkHeader(std::string_view file) {
  const std::string_view magic(abi::kModuleMagic.data(), abi::kModuleMagic.size());
  if (!magic.starts_with(file.substr(0, magic.size())))
    raise(PLIANT_INVALID_MODULE, "the file is not a Pliant module; `pliant compile` makes one");
  if (file.size() < sizeof(abi::ModuleHeader))
    raise(PLIANT_INVALID_MODULE, "the module is truncated: it has only ", file.size(), " bytes");

  Decoder decoder(file);
  const auto header = decoder.take<abi::ModuleHeader>();
  if (header.version > abi::kModuleVersion)
    raise(PLIANT_UNSUPPORTED, "the module needs a newer runtime: its format is version ",
          header.version, ", and this runtime reads up to ", abi::kModuleVersion);
  if (file.size() < header.fileBytes)
    raise(PLIANT_INVALID_MODULE, "the module is truncated: it has ", file.size(), " of its ",
          header.fileBytes, " bytes");
  const std::string_view table = decoder.take(header.sectionCount * sizeof(abi::Section));
  if (abi::checksumOf(header, table) != header.checksum)
    damaged("its header's checksum is wrong");
  if (file.size() > header.fileBytes)
    damaged("there are bytes after its end");
  return table;
}

} // namespace

void ModuleFile::Unmap::operator()(char *start) const { munmap(start, bytes); }

ModuleFile ModuleFile::map(const char *path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const Descriptor file(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), "cannot open the module");
  struct stat status{};
  if (fstat(file.get(), &status) != 0)
    raiseSystemError("cannot read the module");
  if (!S_ISREG(status.st_mode))
    raise(PLIANT_INVALID_MODULE, "the module is not a regular file");
  const size_t size = status.st_size;
  if (size == 0)
    return {nullptr, 0};
  void *start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED)
    raiseSystemError("cannot map the module");
  madvise(start, size, MADV_HUGEPAGE);
  return {static_cast<char *>(start), size};
}

ModuleFile ModuleFile::copy(std::string_view bytes) {
  if (bytes.empty())
    return {nullptr, 0};
  char *start = mapPages(bytes.size());
  if (!start)
    throw std::bad_alloc();
  bytes.copy(start, bytes.size());
  return {start, bytes.size()};
}

ModuleFile::ModuleFile(char *start, size_t size) : pages(start, Unmap{size}) {
  const std::string_view table = checkHeader(bytes());
  Decoder decoder(table);
  for (size_t i = 0; i < table.size() / sizeof(abi::Section); ++i)
    readSection(decoder.take<abi::Section>());
  if (code.empty() || requirements.architecture.empty())
    damaged("a section is missing");
}

void ModuleFile::readSection(const abi::Section &section) {
  Decoder file(bytes());
  file.take(section.offset);
  const std::string_view contents = file.take(section.bytes);
  if ((section.flags & abi::Section::Checksummed) && abi::checksumOf(contents) != section.checksum)
    damaged("a section's checksum is wrong");

  Decoder decode(contents);
  switch (section.kind) {
  case abi::SectionKind::Requirements:
    return decode(requirements);
  case abi::SectionKind::Signatures:
    return decode(signatures);
  case abi::SectionKind::DeviceCode:
    return decode(deviceCode);
  case abi::SectionKind::Description:
    description = contents;
    return;
  case abi::SectionKind::Code:
    code = contents;
    return;
  case abi::SectionKind::Weights:
    if (section.offset % abi::kWeightAlignment != 0)
      damaged("its weights are not aligned");
    weights = contents;
    return;
  }
  if (section.flags & abi::Section::Required)
    raise(PLIANT_UNSUPPORTED, "the module needs a newer runtime: it has a section of kind ",
          static_cast<uint32_t>(section.kind));
}

void ModuleFile::checkRequirements() const {
  if (requirements.services > abi::kServiceCount)
    raise(PLIANT_UNSUPPORTED, "the module needs a newer runtime: it uses ", requirements.services,
          " services, and this runtime has ", abi::kServiceCount);
  if (requirements.architecture != hostArchitecture())
    raise(PLIANT_UNSUPPORTED, "the module was compiled for ", requirements.architecture,
          ", but this machine is ", hostArchitecture());
  std::string missing;
  for (const std::string &feature : requirements.features)
    if (!hostHasFeature(feature))
      missing += concat(missing.empty() ? "" : ", ", feature);
  if (!missing.empty())
    raise(PLIANT_UNSUPPORTED, "the module needs CPU features that this machine lacks: ", missing,
          "; compile it here, or with a lower --target");
}

} // namespace pliant::runtime
