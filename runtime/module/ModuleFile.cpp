//===- ModuleFile.cpp - Read and check a module's file --------------------===//

#include "runtime/module/ModuleFile.h"

#include "runtime/execution/ThreadPool.h"
#include "runtime/memory/Memory.h"
#include "runtime/module/Ties.h"
#include "runtime/support/Descriptor.h"
#include "runtime/support/Digest.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <cstring>
#include <fcntl.h>
#include <span>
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

/// `start` is as much of a header as a file of `size` bytes has room for, or more.
abi::ModuleHeader readHeader(std::string_view start, size_t size) {
  const std::string_view magic(abi::kModuleMagic.data(), abi::kModuleMagic.size());
  if (!magic.starts_with(start.substr(0, magic.size())))
    raise(PLIANT_INVALID_MODULE, "the file is not a Pliant module; `pliant compile` makes one");
  if (size < sizeof(abi::ModuleHeader))
    raise(PLIANT_INVALID_MODULE, "the module is truncated: it has only ", size, " bytes");

  const auto header = Decoder(start).take<abi::ModuleHeader>();
  if (header.version > abi::kModuleVersion)
    raise(PLIANT_UNSUPPORTED, "the module needs a newer runtime: its format is version ",
          header.version, ", and this runtime reads up to ", abi::kModuleVersion);
  if (size < header.fileBytes)
    raise(PLIANT_INVALID_MODULE, "the module is truncated: it has ", size, " of its ",
          header.fileBytes, " bytes");
  return header;
}

std::vector<abi::Section> readSectionTable(std::string_view file) {
  const abi::ModuleHeader header = readHeader(file, file.size());
  const std::string_view table =
      Decoder(file.substr(sizeof header)).take(header.sectionCount * sizeof(abi::Section));
  if (abi::checksumOf(header, table) != header.checksum)
    damaged("its header's checksum is wrong");
  if (file.size() > header.fileBytes)
    damaged("there are bytes after its end");
  std::vector<abi::Section> sections(header.sectionCount);
  table.copy(reinterpret_cast<char *>(sections.data()), table.size());
  return sections;
}

/// Nothing is known of the kinds that a later version may add, so those may be repeated.
void refuseRepeats(std::span<const abi::Section> sections) {
  using enum abi::SectionKind;
  for (const abi::SectionKind kind :
       {Requirements, Signatures, Weights, DeviceCode, Description, Digests, Levels, State})
    if (std::ranges::count(sections, kind, &abi::Section::kind) > 1)
      raise(PLIANT_INVALID_MODULE, "the module is damaged: it has more than one section of kind ",
            static_cast<uint32_t>(kind));
}

/// Calls `work(offset, bytes)` on each huge page of `size` bytes, so that no two threads wait for
/// the same one. After an exception, no more start, and it is passed on.
void inParallel(size_t size, int64_t threads, const std::function<void(size_t, size_t)> &work) {
  struct Shared {
    decltype(work) run;
    std::atomic<bool> failed = false;
    std::exception_ptr error;
  } shared{work};
  const abi::Task task = [](void *environment, int64_t begin, int64_t end, void *) {
    auto &[run, failed, error] = *static_cast<Shared *>(environment);
    try {
      run(begin, end - begin);
    } catch (...) {
      if (!failed.exchange(true))
        error = std::current_exception();
    }
  };
  Team(threads).run({task, &shared, static_cast<int64_t>(size), kHugePage, &shared.failed});
  if (shared.error)
    std::rethrow_exception(shared.error);
}

/// The digest of each block of `file`, taken right after `fetch` has brought it into the cache.
/// `drop` gets each huge page that is done.
std::vector<uint64_t> digestsOf(std::span<char> file, int64_t threads, auto fetch, auto drop) {
  static_assert(kHugePage % abi::kDigestedBytes == 0);
  std::vector<uint64_t> digests(abi::digestBytesFor(file.size()) / sizeof(uint64_t));
  inParallel(file.size(), threads, [&](size_t start, size_t bytes) {
    for (size_t offset = start; offset < start + bytes; offset += abi::kDigestedBytes) {
      const std::span block =
          file.subspan(offset, std::min(file.size() - offset, abi::kDigestedBytes));
      fetch(offset, block);
      digests[offset / abi::kDigestedBytes] = digestOf({block.data(), block.size()});
    }
    drop(file.subspan(start, bytes));
  });
  return digests;
}

/// A file that starts as a module does. Any other is refused before memory is spent on it.
struct OpenFile {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  explicit OpenFile(const char *path)
      : descriptor(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), "cannot open the module") {
    struct stat status{};
    if (fstat(descriptor.get(), &status) != 0)
      raiseSystemError("cannot read the module");
    if (!S_ISREG(status.st_mode))
      raise(PLIANT_INVALID_MODULE, "the module is not a regular file");
    size = status.st_size;
    std::string start(std::min(size, sizeof(abi::ModuleHeader)), '\0');
    read(0, start);
    readHeader(start, size);
  }

  void read(size_t offset, std::span<char> to) const {
    for (size_t done = 0; done < to.size();) {
      const ssize_t count =
          pread(descriptor.get(), &to[done], to.size() - done, static_cast<off_t>(offset + done));
      if (count > 0)
        done += count;
      else if (count == 0)
        raise(PLIANT_INVALID_MODULE, "the module was truncated while it was read");
      else if (errno != EINTR)
        raiseSystemError("cannot read the module");
    }
  }

  Descriptor descriptor;
  size_t size = 0;
};

} // namespace

std::optional<size_t> bestLevel(std::span<const abi::Level> levels,
                                const std::function<bool(std::string_view)> &has) {
  for (size_t position = levels.size(); position-- > 0;)
    if (std::ranges::all_of(levels[position].features, has))
      return position;
  return std::nullopt;
}

void ModuleFile::Unmap::operator()(char *start) const { munmap(start, bytes); }

ModuleFile ModuleFile::copy(const Source &source, size_t size, int64_t threads) {
  Pages pages(mapPages(size), Unmap{size});
  if (!pages)
    raise(PLIANT_OUT_OF_MEMORY, "cannot allocate ", size, " bytes for the module: out of memory");
  const auto digests = digestsOf({pages.get(), size}, threads, source, [](std::span<char>) {});
  mprotect(pages.get(), size, PROT_READ);
  return {std::move(pages), digests};
}

ModuleFile ModuleFile::read(const char *path, int64_t threads) {
  const OpenFile file(path);
  return copy([&](size_t offset, std::span<char> to) { file.read(offset, to); }, file.size,
              threads);
}

ModuleFile ModuleFile::copy(std::string_view bytes, int64_t threads) {
  readHeader(bytes, bytes.size());
  return copy([&](size_t offset, std::span<char> to) { bytes.copy(to.data(), to.size(), offset); },
              bytes.size(), threads);
}

ModuleFile ModuleFile::map(const char *path, int64_t threads) {
  const OpenFile file(path);
  void *start = mmap(nullptr, file.size, PROT_READ, MAP_PRIVATE, file.descriptor.get(), 0);
  if (start == MAP_FAILED)
    raiseSystemError("cannot map the module");
  Pages pages(static_cast<char *>(start), Unmap{file.size});
  madvise(start, file.size, MADV_HUGEPAGE);
  // Only what calls read is to stay resident.
  const auto digests = digestsOf(
      {pages.get(), file.size}, threads, [](size_t, std::span<char>) {},
      [](std::span<char> done) { madvise(done.data(), done.size(), MADV_DONTNEED); });
  return {std::move(pages), digests};
}

ModuleFile::ModuleFile(Pages filled, std::span<const uint64_t> digests) : pages(std::move(filled)) {
  const std::vector<abi::Section> sections = readSectionTable(bytes());
  refuseRepeats(sections);
  for (const abi::Section &section : sections)
    if (section.kind == abi::SectionKind::Digests)
      checkDigests(section, digests);
    else
      readSection(section);
  if (readHeader(bytes(), bytes().size()).version == 1)
    levels = {{requirements.target, requirements.features}};
  if (code.empty() || levels.empty() || requirements.architecture.empty())
    damaged("a section is missing");
  if (code.size() != levels.size())
    damaged("it does not have one code section for each level");
  numberState(ties, signatures);
}

std::string_view ModuleFile::contentsOf(const abi::Section &section) const {
  Decoder file(bytes());
  file.take(section.offset);
  return file.take(section.bytes);
}

void ModuleFile::checkDigests(const abi::Section &section, std::span<const uint64_t> actual) const {
  Decoder stored(contentsOf(section));
  const std::string_view covered = bytes().substr(0, section.offset);
  for (size_t offset = 0; offset < covered.size(); offset += abi::kDigestedBytes) {
    const std::string_view block = covered.substr(offset, abi::kDigestedBytes);
    // The last block stops short of the file's end.
    const uint64_t digest = block.size() == abi::kDigestedBytes
                                ? actual[offset / abi::kDigestedBytes]
                                : digestOf(block);
    if (digest != stored.take<uint64_t>())
      raise(PLIANT_INVALID_MODULE, "the module is damaged: the checksum of the ", block.size(),
            " bytes at offset ", offset, " is wrong");
  }
}

void ModuleFile::readSection(const abi::Section &section) {
  const std::string_view contents = contentsOf(section);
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
    return code.push_back(contents);
  case abi::SectionKind::Levels:
    return decode(levels);
  case abi::SectionKind::State:
    return decode(ties);
  case abi::SectionKind::Weights:
    if (section.offset % abi::kWeightAlignment != 0)
      damaged("its weights are not aligned");
    weights = contents;
    return;
  case abi::SectionKind::Digests:
    return;
  }
  if (section.flags & abi::Section::Required)
    raise(PLIANT_UNSUPPORTED, "the module needs a newer runtime: it has a section of kind ",
          static_cast<uint32_t>(section.kind));
}

std::optional<size_t> ModuleFile::chosenLevel() const {
  return requirements.architecture == hostArchitecture() ? bestLevel(levels) : std::nullopt;
}

std::string_view ModuleFile::chosenCode() const {
  if (requirements.services > abi::kServiceCount)
    raise(PLIANT_UNSUPPORTED, "the module needs a newer runtime: it uses ", requirements.services,
          " services, and this runtime has ", abi::kServiceCount);
  if (requirements.architecture != hostArchitecture())
    raise(PLIANT_UNSUPPORTED, "the module was compiled for ", requirements.architecture,
          ", but this machine is ", hostArchitecture());
  if (const std::optional<size_t> level = chosenLevel())
    return code[*level];
  std::string missing;
  for (const std::string &feature : levels.front().features)
    if (!hostHasFeature(feature))
      missing += concat(missing.empty() ? "" : ", ", feature);
  raise(PLIANT_UNSUPPORTED, "the module needs CPU features that this machine lacks: ", missing,
        "; compile it here, or with a lower --target");
}

} // namespace pliant::runtime
