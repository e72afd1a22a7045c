//===- Respell.cpp - Text from other versions of MLIR ---------------------===//

#include "compiler/import/mlir/Respell.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

namespace pliant::text {

using llvm::StringRef;

/// The element count, if `rest` starts with `"> : tensor<2x3xi1>`.
static std::optional<uint64_t> booleanCount(StringRef rest) {
  for (const StringRef token : {"\"", ">", ":", "tensor<"}) {
    if (!rest.consume_front(token))
      return std::nullopt;
    rest = rest.ltrim();
  }
  uint64_t count = 1, size = 0;
  while (!rest.consumeInteger(10, size) && rest.consume_front("x"))
    count *= size;
  return rest.starts_with("i1>") ? std::optional(count) : std::nullopt;
}

std::optional<std::string> packBooleans(StringRef text) {
  constexpr StringRef kOpening = "dense<\"0x";
  std::string packed;
  size_t copied = 0;
  for (size_t at = text.find(kOpening); at != StringRef::npos; at = text.find(kOpening, at)) {
    at += kOpening.size();
    const StringRef digits = text.slice(at, text.find('"', at));
    const std::optional<uint64_t> count = booleanCount(text.substr(at + digits.size()));
    std::string bytes;
    if (count != digits.size() / 2 || !llvm::tryGetFromHex(digits, bytes))
      continue;
    std::vector<uint8_t> bits((bytes.size() + 7) / 8);
    for (size_t i = 0; i < bytes.size(); ++i)
      bits[i / 8] |= (bytes[i] != 0) << (i % 8);
    packed.append(text.slice(copied, at)).append(llvm::toHex(bits));
    copied = at + digits.size();
  }
  if (copied == 0)
    return std::nullopt;
  return packed.append(text.substr(copied));
}

std::optional<std::string> addOutputShapes(StringRef text) {
  constexpr StringRef kOpening = "tensor.expand_shape %";
  std::string completed;
  size_t copied = 0;
  for (size_t at = text.find(kOpening); at != StringRef::npos; at = text.find(kOpening, at)) {
    // Past the operand, and then past the groups of axes.
    at = text.find_first_of(" [\r\n", at + kOpening.size());
    const StringRef groups = text.slice(at, text.find_first_not_of("[]0123456789, \t\r\n", at));
    if (!groups.contains(']') || text.substr(at + groups.size()).starts_with("output_shape"))
      continue;
    at += groups.rfind(']') + 1;
    completed.append(text.slice(copied, at)).append(" output_shape []");
    copied = at;
  }
  if (copied == 0)
    return std::nullopt;
  return completed.append(text.substr(copied));
}

namespace {

struct Rule {
  llvm::Regex pattern;
  StringRef replacement;
};

} // namespace

static std::vector<Rule> rulesFor2021() {
  std::vector<Rule> rules;
  const auto add = [&](const char *pattern, StringRef replacement) {
    rules.push_back({llvm::Regex(pattern), replacement});
  };
  add(R"(^( *)(builtin\.)?func )", R"(\1func.func )");
  add(R"(= (std\.)?(constant|select|cmp[fi]|(add|sub|mul)[fi]|(div|rem|neg|max|min)f|index_cast|)"
      R"([su]itofp|fpto[su]i) )",
      R"(= arith.\2 )");
  add(R"(= (and|or|xor) )", R"(= arith.\1i )");
  add(R"(= (div|rem)i_(s|u)(n?s?igned) )", R"(= arith.\1\2i )");
  add(R"(= fp(ext|trunc) )", R"(= arith.\1f )");
  add(R"(= sexti )", "= arith.extsi ");
  add(R"(= zexti )", "= arith.extui ");
  add(R"(= trunci )", "= arith.trunci ");
  add(R"(= (absf|copysign) )", R"(= math.\1 )");
  add(R"(= (ceil|floor)f )", R"(= math.\1 )");
  add(R"(^( *)(assert|br|cond_br) )", R"(\1cf.\2 )");
  add(R"(= (memref\.)?dim (.*: tensor<))", R"(= tensor.dim \2)");
  // The sizes that are written as numbers are in the type too.
  add(R"((linalg\.init_tensor \[([^]]*, *)?)[0-9]+, *)", R"(\1)");
  add(R"((linalg\.init_tensor \[)(([^]]*), *)?[0-9]+\])", R"(\1\3])");
  add(R"(linalg\.init_tensor \[([^]0-9][^]]*)?\])", R"(tensor.empty(\1))");
  // The operands changed places in June 2021.
  add(R"(linalg\.fill\((%[^,]+), (%[^)]+)\) : (tensor<[^>]*>), ([^ ]+))",
      R"(linalg.fill ins(\2 : \4) outs(\1 : \3))");
  add(R"(linalg\.fill\((%[^,]+), (%[^)]+)\) : ([^,]+), (tensor<[^>]*>))",
      R"(linalg.fill ins(\1 : \3) outs(\2 : \4))");
  return rules;
}

std::optional<std::string> upgradeFrom2021(StringRef text) {
  const auto isOldFunction = [](StringRef line) {
    line = line.ltrim();
    line.consume_front("builtin.");
    return line.starts_with("func @") || line.starts_with("func private @");
  };
  if (llvm::none_of(llvm::split(text, '\n'), isOldFunction))
    return std::nullopt;

  const std::vector<Rule> rules = rulesFor2021();
  std::string upgraded;
  for (const StringRef original : llvm::split(text, '\n')) {
    std::string line(original);
    std::ranges::replace(line, '\t', ' ');
    for (const Rule &rule : rules)
      while (rule.pattern.match(line))
        line = rule.pattern.sub(rule.replacement, line);
    upgraded.append(line).push_back('\n');
  }
  return upgraded;
}

} // namespace pliant::text
