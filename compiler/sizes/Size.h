//===- Size.h - Symbolic sizes and indices --------------------------------===//
// A size is a polynomial over atoms. An atom is a symbol (an input's dimension,
// a count, a loop index) or one of the few functions that are not polynomial:
//
//   2*batch*length + floor((height + 1) / 2) + broadcast{a,b}
//
// The form is canonical, so sizes that are equal by algebra compare equal.
// Indices and addresses are the same kind of thing: a stride is a coefficient.
//===----------------------------------------------------------------------===//
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"

#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace pliant {

struct Atom;
class AtomTable;

/// No dimension is larger: that many bytes cannot be addressed.
inline constexpr int64_t kLargestSize = int64_t{1} << 56;

/// Inclusive bounds. By default, nothing is known.
struct Range {
  int64_t lowest = std::numeric_limits<int64_t>::min();
  int64_t highest = std::numeric_limits<int64_t>::max();

  bool within(int64_t low, int64_t high) const { return lowest >= low && highest <= high; }
};

class Size {
public:
  struct Term {
    /// Sorted, with repeats for powers. Empty in the constant term.
    llvm::SmallVector<const Atom *, 2> factors;
    int64_t coefficient;

    bool operator==(const Term &) const = default;
  };

  Size() = default;
  template <std::integral Integer>
  Size(Integer constant) {
    if (constant != 0)
      sum.push_back({{}, static_cast<int64_t>(constant)});
  }
  explicit Size(const Atom &atom) { sum.push_back({{&atom}, 1}); }

  /// Highest degree first.
  llvm::ArrayRef<Term> terms() const { return sum; }
  std::optional<int64_t> constant() const;
  /// The atom, if this size is nothing else.
  const Atom *atom() const;
  Range range() const;
  /// Whether a factor is arbitrary data, with which the arithmetic could overflow.
  bool mayWrap() const;

  /// Whether `atom` occurs at any depth.
  bool contains(const Atom &atom) const;
  /// Whether any atom, at any depth, satisfies `test`.
  bool anyAtom(llvm::function_ref<bool(const Atom &)> test) const;
  /// The `c` for which this is `c * symbol + rest`, with neither containing `symbol`.
  std::optional<Size> coefficientOf(const Atom &symbol) const;
  /// Replaces atoms at any depth, and simplifies again.
  Size substitute(llvm::function_ref<std::optional<Size>(const Atom &)> replacement) const;

  /// True if the two are equal at all values of their symbols. False proves nothing.
  bool operator==(const Size &other) const { return sum == other.sum; }
  /// An arbitrary but repeatable order.
  static bool precedes(const Size &a, const Size &b);

  std::string str() const;

  // These wrap around, as the generated code does.
  friend Size operator+(const Size &a, const Size &b);
  friend Size operator*(const Size &a, const Size &b);
  friend std::optional<Size> exactQuotient(const Size &a, const Size &b);
  friend Size floorDiv(const Size &a, const Size &b);

private:
  static Size normalized(llvm::SmallVector<Term, 1> terms);

  llvm::SmallVector<Term, 1> sum;
};

Size operator+(const Size &a, const Size &b);
Size operator*(const Size &a, const Size &b);
inline Size operator-(const Size &a) { return a * -1; }
inline Size operator-(const Size &a, const Size &b) { return a + -b; }

/// `a / b`, if the polynomials divide.
std::optional<Size> exactQuotient(const Size &a, const Size &b);
/// Rounds toward negative infinity. Never traps: the quotient by 0 is unspecified.
Size floorDiv(const Size &a, const Size &b);
/// For a positive `b`.
Size ceilDiv(const Size &a, const Size &b);
/// Has the sign of `b`.
Size mod(const Size &a, const Size &b);
Size min(const Size &a, const Size &b);
Size max(const Size &a, const Size &b);
/// The first of `sizes` that is not 1, or else 1. Assumes that all such are equal.
Size broadcastOf(llvm::ArrayRef<Size> sizes);
Size product(llvm::ArrayRef<Size> sizes);
/// The position of `index` in a row-major array of `sizes`.
Size flatten(llvm::ArrayRef<Size> index, llvm::ArrayRef<Size> sizes);

/// True if `size` is seen to be a multiple of `factor`. False proves nothing.
bool isMultipleOf(const Size &size, int64_t factor);
bool provablyAtMost(const Size &a, const Size &b);
bool provablyLess(const Size &a, const Size &b);

struct Atom {
  enum class Kind : uint8_t { Symbol, FloorDiv, Min, Max, Broadcast };

  Kind kind;
  /// In order of creation, so an atom's operands are older than it.
  unsigned id;
  AtomTable *table;
  Range range;
  std::vector<Size> operands;
  /// For a symbol: what its creator knows it by, and how it prints.
  void *handle = nullptr;
  std::string name;
};

/// Owns atoms, and keeps one of each so that they compare by address.
class AtomTable {
public:
  AtomTable() = default;
  AtomTable(const AtomTable &) = delete;
  AtomTable &operator=(const AtomTable &) = delete;

  /// A new symbol, unequal to all others.
  Size symbol(Range range, std::string name, void *handle = nullptr);
  Size function(Atom::Kind kind, std::vector<Size> operands, Range range);

private:
  using Key = std::pair<Atom::Kind, std::vector<Size>>;
  struct KeyOrder {
    bool operator()(const Key &a, const Key &b) const;
  };

  std::deque<Atom> atoms;
  std::map<Key, const Atom *, KeyOrder> functions;
};

using Sizes = llvm::SmallVector<Size, 4>;

/// "[2,batch,length + 1]".
std::string str(llvm::ArrayRef<Size> sizes);

} // namespace pliant
