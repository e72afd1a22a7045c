//===- Memory.h - Mutable tensors and lists, as plain values --------------===//
// A mutable value is a cell, and a write gives the cell a new content. A view is
// a function of another cell, so it sees that cell's writes and passes its own
// on. Where only the run could tell whether two cells share memory, as after
//
//   c = If(p, a, b); c.add_(1)
//
// a write to one spoils the others, and it is an error to read those again.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/import/torch/Values.h"

#include <map>
#include <set>

namespace pliant::torch {

/// A copy is a checkpoint.
class Memory {
public:
  /// Rearranges or selects elements, whatever their dtype.
  using View = std::function<Tensor(const Tensor &)>;
  /// Names for allocations. Two cells may share memory if they have one in common.
  using Storages = std::set<int>;

  /// Puts each tensor and list in `value` into a new cell, which may also lie in `shared`.
  Value allocate(const Value &value, const Storages &shared = {});
  Reference addView(Reference base, View view);
  /// Of all the cells that `value` leads to.
  Storages storagesOf(const Value &value) const;

  /// The content of a reference. Any other value is itself.
  Value read(const Value &value) const;
  /// The same at every depth.
  Value snapshot(const Value &value) const;
  /// `place` is for errors. The cell may lie in `shared` from now on.
  void write(Reference target, const Value &content, const std::string &place,
             const Storages &shared = {});
  /// Whether any cell of `earlier` has been written or spoiled since.
  bool differsFrom(const Memory &earlier) const;

  /// `branchValues` and `loopValues` for values with references. The cells that the regions write
  /// cross their edges too.
  Values branch(Scalar condition, llvm::function_ref<Values()> ifTrue,
                llvm::function_ref<Values()> ifFalse);
  Values loop(const Values &initial, llvm::function_ref<Scalar(const Values &)> test,
              llvm::function_ref<Values(const Values &)> step);

private:
  class Excursion;

  struct Cell {
    Value content;
    Storages storages;
    /// For a view.
    std::optional<Reference> base;
    View view;
    int version = 0;
    /// The place of the write that spoiled it, if any has.
    std::string spoiler;
  };

  int freshName() { return (*names)++; }

  std::map<int, Cell> cells;
  std::shared_ptr<int> names = std::make_shared<int>(0);
};

} // namespace pliant::torch
