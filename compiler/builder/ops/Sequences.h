//===- Sequences.h - Lists of tensors -------------------------------------===//
// While the compiler can count a sequence's items, it is just that list, and
// costs nothing at run time. Otherwise it is packed into the two tensors that
// Signature.h describes.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

#include <variant>

namespace pliant {

class Sequence {
public:
  struct Packed {
    Tensor elements;
    /// For each item: its offset in `elements`, and then its sizes.
    Tensor table;
    /// Only the run will tell each item's rank. In the table, -1 fills the rows that are short.
    bool hasAnyRank = false;
  };

  Sequence(DType dtype, llvm::ArrayRef<Tensor> items);
  explicit Sequence(const Packed &packed) : type(packed.elements.dtype()), content(packed) {}

  DType dtype() const { return type; }
  Size length() const;
  /// Null if the sequence is packed.
  const Tensors *knownItems() const { return std::get_if<Tensors>(&content); }
  /// The rank of all items. Nothing if the sequence is known to be empty, or if `hasAnyRank`.
  std::optional<int64_t> itemRank() const;
  bool hasAnyRank() const;
  /// Checks that all items have `rank`. Without one, the result `hasAnyRank`.
  Packed pack(std::optional<int64_t> rank) const;

  // A negative position counts from the end. All four check it.
  Size rankAt(const Size &position) const;
  /// If only the run will tell the item's rank, the caller has to settle it.
  Tensor at(const Size &position, std::optional<int64_t> rank = std::nullopt) const;
  Sequence insert(const Size &position, const Tensor &item) const;
  Sequence erase(const Size &position) const;
  /// Takes time proportional to `item`, amortized, if this sequence is not used again.
  Sequence push(const Tensor &item) const;

  /// Both need an `itemRank`. They check that there are items, and that they agree on the other
  /// axes.
  Tensor concat(int64_t axis) const;
  /// Along a new axis.
  Tensor stack(int64_t axis) const;

private:
  Packed pack() const { return pack(itemRank()); }
  /// With a table that is wide enough for `item`.
  Packed packToHold(const Tensor &item) const;

  DType type;
  std::variant<Tensors, Packed> content;
};

/// Consecutive pieces of `x`. Checks that the vector `lengths` adds up to the size of `axis`.
Sequence splitToSequence(const Tensor &x, int64_t axis, const Tensor &lengths);
/// The slices of `x`, without `axis`.
Sequence unstack(const Tensor &x, int64_t axis);

} // namespace pliant
