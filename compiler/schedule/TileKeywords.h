//===- TileKeywords.h - The words of a tile plan's text -------------------===//
#pragma once

#include "kernels/Plan.h"

#include "mlir/IR/OpImplementation.h"

namespace pliant::plan {

/// What a variant's condition may test. Strides count entries.
enum class Quantity : uint8_t {
  M,
  N,
  K,
  /// k / m.
  TermsPerRow,
  /// k n.
  EntriesOfB,
  RowStrideOfB,
  /// The multiply-adds of the whole contraction, as its grain counts them.
  Work,
};

enum class Relation : uint8_t { AtMost, AtLeast, Equals, MultipleOf };

// One for each enumerator, in order.
constexpr auto keywordsOf(Quantity) {
  return std::array{"m", "n", "k", "terms_per_row", "b_entries", "b_row_stride", "work"};
}
constexpr auto keywordsOf(Relation) {
  return std::array{"at_most", "at_least", "equals", "multiple_of"};
}
constexpr auto keywordsOf(kernels::Tile) { return std::array{"outer", "row", "dot", "flat"}; }
constexpr auto keywordsOf(kernels::Access) { return std::array{"in_place", "copied", "computed"}; }
constexpr auto keywordsOf(kernels::Prefetch) {
  return std::array{"none", "ahead", "next_panel", "next_rows"};
}
constexpr auto keywordsOf(kernels::Epilogue) { return std::array{"none", "in_place", "separate"}; }

template <typename Enum>
llvm::StringRef keywordOf(Enum value) {
  return keywordsOf(value)[static_cast<size_t>(value)];
}

template <typename Enum>
mlir::FailureOr<Enum> parseKeyword(mlir::AsmParser &parser) {
  for (auto [number, keyword] : llvm::enumerate(keywordsOf(Enum())))
    if (mlir::succeeded(parser.parseOptionalKeyword(keyword)))
      return static_cast<Enum>(number);
  return mlir::failure();
}

} // namespace pliant::plan
