//===- Respell.cpp - TOSA as later versions of MLIR print it --------------===//
// They give each attribute a clause of its own. Each line stays where it is:
//
//   tosa.argmax %x axis(1) nan_mode<IGNORE>
//     =>   tosa.argmax %x {axis = 1 : i32, nan_mode = IGNORE}
//===----------------------------------------------------------------------===//
#include "compiler/import/mlir/Syntax.h"

#include "llvm/ADT/StringExtras.h"

namespace pliant::text::tosa {

using llvm::StringRef;

static bool isInWord(char c) { return llvm::isAlnum(c) || c == '_'; }

/// What is inside the bracket that `text` starts with. `text` moves past the one that closes it.
static std::optional<StringRef> takeBracketed(StringRef &text) {
  const char open = text.front(), close = open == '(' ? ')' : '>';
  int depth = 0;
  for (const auto [i, c] : llvm::enumerate(text)) {
    depth += int{c == open} - int{c == close};
    if (depth == 0) {
      const StringRef inside = text.slice(1, i);
      text = text.drop_front(i + 1);
      return inside;
    }
  }
  return std::nullopt;
}

/// A clause leaves out the type that its attribute always has.
static std::string withType(StringRef name, StringRef value) {
  if (value.consume_front("[") && value.consume_back("]"))
    return (name == "perms" ? "array<i32: " : "array<i64: ") + value.str() + ">";
  return value.str() + (name == "axis" ? " : i32" : "");
}

/// The clauses that `text` starts with, as entries of a dictionary. `text` moves past them.
static std::string takeClauses(StringRef &text) {
  std::string entries;
  while (true) {
    const StringRef space = text.take_while(llvm::isSpace);
    const StringRef name = text.drop_front(space.size()).take_while(isInWord);
    StringRef rest = text.drop_front(space.size() + name.size());
    const bool isClause = !name.empty() && (rest.starts_with("(") || rest.starts_with("<"));
    const std::optional<StringRef> value = isClause ? takeBracketed(rest) : std::nullopt;
    if (!value)
      return entries;
    entries += (entries.empty() ? "" : ",") + space.str() + name.str() + " = ";
    entries += withType(name, *value);
    text = rest;
  }
}

std::optional<std::string> respellClauses(StringRef text) {
  constexpr StringRef kStart = "= tosa.";
  std::string respelled;
  size_t copied = 0;
  for (size_t at = text.find(kStart); at != StringRef::npos; at = text.find(kStart, at)) {
    const size_t nameStart = at + StringRef("= ").size();
    const StringRef op = text.drop_front(at + kStart.size()).take_while(isInWord);
    const size_t nameEnd = at + kStart.size() + op.size();
    StringRef rest = text.drop_front(nameEnd);
    while (rest.ltrim().starts_with("%")) {
      rest = rest.ltrim().drop_until([](char c) { return c == ',' || llvm::isSpace(c); });
      rest.consume_front(",");
    }
    const size_t operandsEnd = text.size() - rest.size();
    const std::string entries = takeClauses(rest);
    at = text.size() - rest.size();
    if (entries.empty())
      continue;

    // Our MLIR has only the generic form of a constant.
    respelled += op == "const" ? text.slice(copied, nameStart).str() + "\"tosa.const\"()"
                               : text.slice(copied, operandsEnd).str();
    const bool hasMore = rest.consume_front(" {");
    respelled += " {" + entries + (hasMore ? ", " : "}");
    copied = at = text.size() - rest.size();
  }
  if (copied == 0)
    return std::nullopt;
  return respelled.append(text.substr(copied));
}

} // namespace pliant::text::tosa
