//===- Size.cpp - Polynomials over atoms ----------------------------------===//

#include "compiler/sizes/Size.h"
#include "compiler/sizes/Limits.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>

namespace pliant {

using Term = Size::Term;

static int64_t wrappingAdd(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}

static int64_t wrappingMultiply(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

static bool older(const Atom *a, const Atom *b) { return a->id < b->id; }

/// Graded lexicographic order, which multiplication preserves, as long division needs.
static bool leads(const Term &a, const Term &b) {
  if (a.factors.size() != b.factors.size())
    return a.factors.size() > b.factors.size();
  return std::ranges::lexicographical_compare(a.factors, b.factors, older);
}

static std::optional<Term> divideTerm(const Term &a, const Term &b) {
  if (b.coefficient != -1 && a.coefficient % b.coefficient != 0)
    return std::nullopt;
  if (!std::ranges::includes(a.factors, b.factors, older))
    return std::nullopt;
  Term quotient{{},
                b.coefficient == -1 ? wrappingMultiply(a.coefficient, -1)
                                    : a.coefficient / b.coefficient};
  std::ranges::set_difference(a.factors, b.factors, std::back_inserter(quotient.factors), older);
  return quotient;
}

Size Size::normalized(llvm::SmallVector<Term, 1> terms) {
  llvm::sort(terms, leads);
  Size result;
  for (Term &term : terms) {
    if (result.sum.empty() || result.sum.back().factors != term.factors)
      result.sum.push_back(std::move(term));
    else
      result.sum.back().coefficient = wrappingAdd(result.sum.back().coefficient, term.coefficient);
  }
  llvm::erase_if(result.sum, [](const Term &term) { return term.coefficient == 0; });
  return result;
}

Size operator+(const Size &a, const Size &b) {
  llvm::SmallVector<Term, 1> terms = a.sum;
  terms.append(b.sum);
  return Size::normalized(std::move(terms));
}

Size operator*(const Size &a, const Size &b) {
  llvm::SmallVector<Term, 1> terms;
  for (const Term &x : a.sum)
    for (const Term &y : b.sum) {
      Term &term = terms.emplace_back();
      term.coefficient = wrappingMultiply(x.coefficient, y.coefficient);
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors), older);
    }
  return Size::normalized(std::move(terms));
}

std::optional<Size> exactQuotient(const Size &a, const Size &b) {
  if (b.sum.empty())
    return std::nullopt;
  Size quotient;
  for (Size rest = a; !rest.sum.empty();) {
    std::optional<Term> term = divideTerm(rest.sum.front(), b.sum.front());
    if (!term)
      return std::nullopt;
    // A division that comes out even only by wrapping around is none.
    auto overflows = [&](const Term &part) {
      int64_t product = 0;
      return llvm::MulOverflow(term->coefficient, part.coefficient, product) != 0;
    };
    if (llvm::any_of(b.sum, overflows))
      return std::nullopt;
    Size step = Size::normalized({*term});
    quotient = quotient + step;
    rest = rest - step * b;
  }
  return quotient;
}

Size product(llvm::ArrayRef<Size> sizes) {
  Size result = 1;
  for (const Size &size : sizes)
    result = result * size;
  return result;
}

Size flatten(llvm::ArrayRef<Size> index, llvm::ArrayRef<Size> sizes) {
  Size position;
  for (auto [i, size] : llvm::zip_equal(index, sizes))
    position = position * size + i;
  return position;
}

//===----------------------------------------------------------------------===//
// Queries
//===----------------------------------------------------------------------===//

std::optional<int64_t> Size::constant() const {
  if (sum.empty())
    return 0;
  if (sum.front().factors.empty())
    return sum.front().coefficient;
  return std::nullopt;
}

const Atom *Size::atom() const {
  bool single = sum.size() == 1 && sum[0].coefficient == 1 && sum[0].factors.size() == 1;
  return single ? sum[0].factors[0] : nullptr;
}

bool Size::anyAtom(llvm::function_ref<bool(const Atom &)> test) const {
  for (const Term &term : sum)
    for (const Atom *factor : term.factors)
      if (test(*factor) ||
          llvm::any_of(factor->operands, [&](const Size &size) { return size.anyAtom(test); }))
        return true;
  return false;
}

bool Size::contains(const Atom &atom) const {
  return anyAtom([&](const Atom &other) { return &other == &atom; });
}

std::optional<Size> Size::coefficientOf(const Atom &symbol) const {
  llvm::SmallVector<Term, 1> coefficient;
  for (Term term : sum) {
    const auto *found = llvm::find(term.factors, &symbol);
    bool linear = found != term.factors.end();
    if (linear)
      term.factors.erase(found);
    if (llvm::any_of(term.factors, [&](const Atom *atom) { return Size(*atom).contains(symbol); }))
      return std::nullopt;
    if (linear)
      coefficient.push_back(std::move(term));
  }
  return normalized(std::move(coefficient));
}

static Size evaluate(Atom::Kind function, llvm::ArrayRef<Size> operands) {
  switch (function) {
  case Atom::Kind::FloorDiv:
    return floorDiv(operands[0], operands[1]);
  case Atom::Kind::Min:
    return min(operands[0], operands[1]);
  case Atom::Kind::Max:
    return max(operands[0], operands[1]);
  case Atom::Kind::Broadcast:
    return broadcastOf(operands);
  case Atom::Kind::Symbol:
    break;
  }
  llvm_unreachable("a symbol is not a function");
}

Size Size::substitute(llvm::function_ref<std::optional<Size>(const Atom &)> replacement) const {
  auto replace = [&](const Atom &atom) {
    if (std::optional<Size> replaced = replacement(atom))
      return *replaced;
    std::vector<Size> operands;
    operands.reserve(atom.operands.size());
    for (const Size &operand : atom.operands)
      operands.push_back(operand.substitute(replacement));
    return operands == atom.operands ? Size(atom) : evaluate(atom.kind, operands);
  };
  llvm::SmallVector<Term, 1> terms;
  for (const Term &term : sum) {
    Size value = term.coefficient;
    for (const Atom *factor : term.factors)
      value = value * replace(*factor);
    terms.append(value.sum);
  }
  // Arithmetic on data does not become arithmetic on sizes when the data turns out to be one.
  Size result = normalized(std::move(terms));
  return mayWrap() && !atom() && !isSafeIfWrapped(result) ? *this : result;
}

bool Size::precedes(const Size &a, const Size &b) {
  return std::ranges::lexicographical_compare(a.sum, b.sum, [](const Term &x, const Term &y) {
    return x.factors == y.factors ? x.coefficient < y.coefficient : leads(x, y);
  });
}

//===----------------------------------------------------------------------===//
// Printing
//===----------------------------------------------------------------------===//

static std::string joined(llvm::ArrayRef<Size> sizes) {
  // `join` reads a range twice, which for a lazy one would double the work at each depth.
  return llvm::join(llvm::map_to_vector(sizes, std::mem_fn(&Size::str)), ",");
}

static std::string str(const Atom *atom) {
  switch (atom->kind) {
  case Atom::Kind::Symbol:
    return atom->name;
  case Atom::Kind::FloorDiv:
    return "floordiv(" + joined(atom->operands) + ")";
  case Atom::Kind::Min:
    return "min(" + joined(atom->operands) + ")";
  case Atom::Kind::Max:
    return "max(" + joined(atom->operands) + ")";
  case Atom::Kind::Broadcast: {
    // Inputs often share a label, and "broadcast{n,n}" tells a reader no more than "n".
    llvm::SmallVector<std::string> names;
    for (const Size &operand : atom->operands)
      if (std::string name = operand.str(); !llvm::is_contained(names, name))
        names.push_back(name);
    return names.size() == 1 ? names.front() : "broadcast{" + llvm::join(names, ",") + "}";
  }
  }
  llvm_unreachable("unknown kind of atom");
}

std::string Size::str() const {
  std::string text;
  for (const Term &term : sum) {
    if (term.coefficient < 0)
      text += text.empty() ? "-" : " - ";
    else if (!text.empty())
      text += " + ";
    llvm::SmallVector<std::string> factors;
    uint64_t magnitude = llvm::AbsoluteValue(term.coefficient);
    if (magnitude != 1 || term.factors.empty())
      factors.push_back(std::to_string(magnitude));
    for (const Atom *factor : term.factors)
      factors.push_back(pliant::str(factor));
    text += llvm::join(factors, "*");
  }
  return text.empty() ? "0" : text;
}

std::string str(llvm::ArrayRef<Size> sizes) { return "[" + joined(sizes) + "]"; }

//===----------------------------------------------------------------------===//
// AtomTable
//===----------------------------------------------------------------------===//

bool AtomTable::KeyOrder::operator()(const Key &a, const Key &b) const {
  if (a.first != b.first)
    return a.first < b.first;
  return std::ranges::lexicographical_compare(a.second, b.second, Size::precedes);
}

Size AtomTable::symbol(Range range, std::string name, void *handle) {
  auto id = static_cast<unsigned>(atoms.size());
  return Size(
      atoms.emplace_back(Atom{Atom::Kind::Symbol, id, this, range, {}, handle, std::move(name)}));
}

Size AtomTable::function(Atom::Kind kind, std::vector<Size> operands, Range range) {
  const Atom *&atom = functions[{kind, operands}];
  auto id = static_cast<unsigned>(atoms.size());
  if (!atom)
    atom = &atoms.emplace_back(Atom{kind, id, this, range, std::move(operands), nullptr, {}});
  return Size(*atom);
}

bool isMultipleOf(const Size &size, int64_t factor) {
  return llvm::all_of(size.terms(),
                      [&](const Size::Term &term) { return term.coefficient % factor == 0; });
}

} // namespace pliant
