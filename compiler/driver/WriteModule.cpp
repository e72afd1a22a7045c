//===- WriteModule.cpp - Write a module's file ----------------------------===//

#include "compiler/driver/WriteModule.h"

#include "runtime/abi/ModuleFormat.h"
#include "runtime/support/Digest.h"

#include "llvm/Support/MathExtras.h"
#include "llvm/TargetParser/Triple.h"

namespace pliant {
namespace {

template <typename T>
std::string_view bytesOf(const T &value) {
  return {reinterpret_cast<const char *>(&value), sizeof value};
}

class Encoder {
public:
  void operator()(auto &...fields) { (put(fields), ...); }

  std::string bytes;

private:
  void putNumber(int64_t number) { bytes += bytesOf(number); }

  void put(std::string &text) {
    putNumber(std::ssize(text));
    bytes += text;
  }
  template <typename T>
  void put(std::vector<T> &items) {
    putNumber(std::ssize(items));
    for (T &item : items)
      put(item);
  }
  template <typename T>
  void put(T &value) {
    if constexpr (std::is_scalar_v<T>)
      putNumber(static_cast<int64_t>(value));
    else
      abi::visitFields(value, *this);
  }
};

/// Passes bytes on, and works out the `Digests` section for them.
class DigestingStream : public llvm::raw_ostream {
public:
  explicit DigestingStream(llvm::raw_ostream &out) : raw_ostream(/*unbuffered=*/true), out(out) {}

  /// Ends the stream with that section.
  void finish() {
    if (!pending.empty())
      digestPending();
    out << digests;
  }

private:
  void write_impl(const char *data, size_t size) override {
    out.write(data, size);
    written += size;
    for (std::string_view rest(data, size); !rest.empty();) {
      const std::string_view part = rest.substr(0, abi::kDigestedBytes - pending.size());
      rest.remove_prefix(part.size());
      pending += part;
      if (pending.size() == abi::kDigestedBytes)
        digestPending();
    }
  }
  uint64_t current_pos() const override { return written; }

  void digestPending() {
    digests += bytesOf(runtime::digestOf(pending));
    pending.clear();
  }

  llvm::raw_ostream &out;
  uint64_t written = 0;
  std::string pending, digests;
};

std::string encode(auto record) {
  Encoder encoder;
  encoder(record);
  return std::move(encoder.bytes);
}

abi::Level levelOf(const Target &target) {
  abi::Level level{target.name};
  for (llvm::StringRef feature : target.features)
    if (feature.consume_front("+"))
      level.features.push_back(feature.str());
  return level;
}

} // namespace

void writeModule(const std::string &path, const ModuleContents &contents,
                 const WhenWritten &whenWritten) {
  using abi::Section, abi::SectionKind;
  const Target &plainest = contents.levels.front().target;
  const abi::Requirements requirements{.target = contents.target,
                                       .architecture =
                                           llvm::Triple(plainest.triple).getArchName().str(),
                                       .features = levelOf(plainest).features};
  std::vector<std::pair<SectionKind, std::string>> parts{
      {SectionKind::Requirements, encode(requirements)},
      {SectionKind::Signatures, encode(contents.functions)},
      {SectionKind::Description, contents.description},
  };
  std::vector<abi::Level> levels;
  for (const auto &[target, sharedObject] : contents.levels) {
    levels.push_back(levelOf(target));
    parts.emplace_back(SectionKind::Code, sharedObject);
  }
  parts.emplace_back(SectionKind::Levels, encode(levels));
  if (!contents.ties.empty())
    parts.emplace_back(SectionKind::State, encode(contents.ties));
  if (plainest.gpu)
    parts.emplace_back(SectionKind::DeviceCode, encode(contents.deviceCode));
  const bool hasWeights = contents.weightBytes > 0;

  abi::ModuleHeader header;
  header.sectionCount = std::size(parts) + (hasWeights ? 1 : 0) + 1;
  header.fileBytes = sizeof header + header.sectionCount * sizeof(Section);
  std::string table;
  auto place = [&](SectionKind kind, uint32_t flags, uint64_t bytes, uint64_t checksum) {
    table += bytesOf(Section{kind, flags, header.fileBytes, bytes, checksum});
    header.fileBytes += bytes;
  };
  for (const auto &[kind, bytes] : parts)
    place(kind, Section::Required | Section::Checksummed, bytes.size(), abi::checksumOf(bytes));
  uint64_t padding = 0;
  if (hasWeights) {
    padding = llvm::alignTo(header.fileBytes, abi::kWeightAlignment) - header.fileBytes;
    header.fileBytes += padding;
    place(SectionKind::Weights, Section::Required, contents.weightBytes, 0);
  }
  // They come last, as weights are computed while they are written, perhaps to a pipe.
  const uint64_t digested = header.fileBytes;
  place(SectionKind::Digests, 0, abi::digestBytesFor(digested), 0);
  header.checksum = abi::checksumOf(header, table);

  const auto write = [&](llvm::raw_ostream &file) {
    DigestingStream out(file);
    out << bytesOf(header) << table;
    for (const auto &part : parts)
      out << part.second;
    out.write_zeros(padding);
    if (hasWeights)
      contents.writeWeights(out);
    assert(out.tell() == digested && "the weights have their stated size");
    out.finish();
  };
  writeAtomically(path, write, whenWritten);
}

} // namespace pliant
