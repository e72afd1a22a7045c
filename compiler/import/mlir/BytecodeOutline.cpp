//===- BytecodeOutline.cpp - What bytecode says before any op is read -----===//
// The format is described in MLIR's docs/BytecodeFormat.md.
//===----------------------------------------------------------------------===//

#include "compiler/import/mlir/BytecodeOutline.h"
#include "compiler/support/Error.h"

#include "mlir/Bytecode/Encoding.h"
#include "llvm/ADT/StringExtras.h"

#include <bit>
#include <map>

namespace pliant::text {

using llvm::StringRef;
namespace format = mlir::bytecode;

[[noreturn]] static void damaged(const char *part) {
  invalid("the bytecode is damaged in its {0}", part);
}

namespace {

class Cursor {
public:
  /// `part` names the section that `bytes` are, and is null for the whole file.
  Cursor(StringRef bytes, const char *part) : all(bytes), rest(bytes), part(part) {}

  bool atEnd() const { return rest.empty(); }

  StringRef take(uint64_t count) {
    if (count > rest.size() && part)
      damaged(part);
    if (count > rest.size())
      invalid("the bytecode is cut short: it ends after {0} bytes, in the middle of a section",
              all.size());
    const StringRef taken = rest.take_front(count);
    rest = rest.drop_front(count);
    return taken;
  }

  /// The trailing zeros of the first byte count the bytes that follow it.
  uint64_t number() {
    const uint8_t first = take(1).front();
    const int following = std::countr_zero(first);
    uint64_t high = 0;
    for (const uint8_t byte : llvm::reverse(take(following)))
      high = high << 8 | byte;
    return following == 8 ? high : high << (7 - following) | first >> (following + 1);
  }

  StringRef word() { return take(std::min(rest.find('\0'), rest.size()) + 1).drop_back(); }

  std::pair<uint8_t, StringRef> section() {
    constexpr uint8_t kIsAligned = 0x80;
    const uint8_t head = take(1).front();
    const uint64_t length = number();
    if (head & kIsAligned) {
      const uint64_t alignment = number();
      if (!std::has_single_bit(alignment))
        damaged("list of sections");
      take(-(all.size() - rest.size()) & (alignment - 1));
    }
    return {head & ~kIsAligned, take(length)};
  }

private:
  StringRef all, rest;
  const char *part;
};

} // namespace

/// The lengths come first, and in reverse. Each counts a final null.
static std::vector<StringRef> stringsIn(StringRef section) {
  Cursor cursor(section, "strings");
  std::vector<uint64_t> lengths;
  for (uint64_t left = cursor.number(); left > 0; --left)
    lengths.push_back(cursor.number());
  std::vector<StringRef> strings;
  for (const uint64_t length : llvm::reverse(lengths))
    strings.push_back(cursor.take(length).rtrim('\0'));
  return strings;
}

static std::vector<std::string> encodedOpsIn(StringRef section, llvm::ArrayRef<StringRef> strings,
                                             uint64_t version) {
  constexpr const char *kPart = "list of ops";
  Cursor cursor(section, kPart);
  const auto entryOf = [](llvm::ArrayRef<StringRef> names, uint64_t index) {
    if (index >= names.size() || !llvm::all_of(names[index], llvm::isPrint))
      damaged(kPart);
    return names[index];
  };
  // From some version on, the lowest bit of a name's index is a flag.
  const auto flaggedName = [&](uint64_t since) -> std::pair<StringRef, bool> {
    const uint64_t number = cursor.number();
    const bool hasFlag = version >= since;
    return {entryOf(strings, hasFlag ? number / 2 : number), hasFlag && number % 2 == 1};
  };

  std::vector<StringRef> dialects;
  for (uint64_t left = cursor.number(); left > 0; --left) {
    const auto [dialect, hasVersion] = flaggedName(format::kDialectVersioning);
    dialects.push_back(dialect);
    if (hasVersion)
      cursor.section();
  }
  if (version >= format::kElideUnknownBlockArgLocation)
    cursor.number(); // Of all ops.

  std::vector<std::string> ops;
  while (!cursor.atEnd()) {
    const StringRef dialect = entryOf(dialects, cursor.number());
    // VHLO has had its own encodings for longer than the format can say so.
    for (uint64_t left = cursor.number(); left > 0; --left)
      if (const auto [name, wasRegistered] = flaggedName(format::kNativePropertiesEncoding);
          wasRegistered || dialect == "vhlo")
        ops.push_back((dialect + "." + name).str());
  }
  return ops;
}

BytecodeOutline::BytecodeOutline(StringRef file) {
  Cursor cursor(file, nullptr);
  cursor.take(kBytecodeMagic.size());
  version = cursor.number();
  producer = cursor.word().take_while(llvm::isPrint);
  if (version > format::kVersion)
    return;

  using enum format::Section::ID;
  std::map<uint8_t, StringRef> sections;
  while (!cursor.atEnd())
    if (const auto section = cursor.section();
        section.first >= kNumSections || !sections.insert(section).second)
      damaged("list of sections");
  // These two are written last.
  if (!sections.contains(kString) ||
      (version >= format::kNativePropertiesEncoding && !sections.contains(kProperties)))
    invalid("the bytecode is cut short: it ends after {0} bytes, and lacks a section", file.size());
  encodedOps = encodedOpsIn(sections[kDialect], stringsIn(sections[kString]), version);
}

} // namespace pliant::text
