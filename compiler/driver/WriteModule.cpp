//===- WriteModule.cpp - Write a module's file ----------------------------===//

#include "compiler/driver/WriteModule.h"

#include "compiler/support/Files.h"
#include "runtime/abi/ModuleFormat.h"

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

std::string encode(auto record) {
  Encoder encoder;
  encoder(record);
  return std::move(encoder.bytes);
}

abi::Requirements requirementsOf(const Target &target) {
  abi::Requirements needs{target.name, llvm::Triple(target.triple).getArchName().str()};
  for (llvm::StringRef feature : target.features)
    if (feature.consume_front("+"))
      needs.features.push_back(feature.str());
  return needs;
}

/// The system can map a file with huge pages only at offsets that are multiples of their size.
uint64_t alignmentFor(uint64_t weightBytes) {
  constexpr uint64_t kHugePage = 2 << 20;
  return weightBytes >= 8 * kHugePage ? kHugePage : abi::kWeightAlignment;
}

} // namespace

void writeModule(const std::string &path, const Target &target, const ModuleContents &contents) {
  using abi::Section, abi::SectionKind;
  std::vector<std::pair<SectionKind, std::string>> parts{
      {SectionKind::Requirements, encode(requirementsOf(target))},
      {SectionKind::Signatures, encode(contents.functions)},
      {SectionKind::Code, contents.sharedObject},
      {SectionKind::Description, contents.description},
  };
  if (target.gpu)
    parts.emplace_back(SectionKind::DeviceCode, encode(contents.deviceCode));
  const bool hasWeights = contents.weightBytes > 0;

  abi::ModuleHeader header;
  header.sectionCount = std::size(parts) + (hasWeights ? 1 : 0);
  header.fileBytes = sizeof header + header.sectionCount * sizeof(Section);
  std::string table;
  auto place = [&](SectionKind kind, uint32_t flags, uint64_t bytes, uint64_t checksum) {
    table += bytesOf(Section{kind, Section::Required | flags, header.fileBytes, bytes, checksum});
    header.fileBytes += bytes;
  };
  for (const auto &[kind, bytes] : parts)
    place(kind, Section::Checksummed, bytes.size(), abi::checksumOf(bytes));
  uint64_t padding = 0;
  if (hasWeights) {
    padding =
        llvm::alignTo(header.fileBytes, alignmentFor(contents.weightBytes)) - header.fileBytes;
    header.fileBytes += padding;
    place(SectionKind::Weights, 0, contents.weightBytes, 0);
  }
  header.checksum = abi::checksumOf(header, table);

  writeAtomically(path, [&](llvm::raw_ostream &out) {
    [[maybe_unused]] const uint64_t start = out.tell();
    out << bytesOf(header) << table;
    for (const auto &part : parts)
      out << part.second;
    out.write_zeros(padding);
    if (hasWeights)
      contents.writeWeights(out);
    assert(out.tell() - start == header.fileBytes && "the weights have their stated size");
  });
}

} // namespace pliant
