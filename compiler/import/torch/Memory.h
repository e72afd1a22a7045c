//===- Memory.h - Mutable tensors and lists, as plain values --------------===//
// PyTorch's tensors and lists can be written in place, and the core IR's values
// cannot. So the importer follows memory at compile time. Each mutable value is a
// reference to a *cell*, and a write only gives the cell a new content. A view
// has no content: it is a function of its base's, and passes its writes on.
//
//   a = zeros(2, 3)     cell 0 holds t0
//   b = a[1]            cell 1 is the view "row 1" of cell 0
//   b.add_(1)           cell 0 holds t1, which is t0 with its row 1 replaced
//
// Sometimes only the run could tell whether two cells are aliases, as a and c are
// in `c = If(p, a, b)`. So each cell lists the *storages* that it may lie in. A
// write to one cell *clobbers* all others that have a storage in common with it:
// their contents are unknown from then on, and to read one is an error.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/import/torch/Values.h"

#include <map>
#include <set>

namespace pliant::torch {

/// A copy is a checkpoint, and assigning it back undoes all that happened since.
class Memory {
public:
  /// Rearranges or selects elements, whatever their dtype.
  using View = std::function<Tensor(const Tensor &)>;
  /// The ids of allocations.
  using Storages = std::set<int>;

  /// Puts each tensor and list in `value` into a new cell with a new storage. They may also be
  /// aliases of whatever lies in `shared`.
  Value allocate(const Value &value, const Storages &shared = {});
  Reference addView(Reference base, View view);
  /// Of all the cells that `value` leads to, through views and the items of lists.
  Storages storagesOf(const Value &value) const;

  /// The content of a reference. Any other value is itself.
  Value read(const Value &value) const;
  /// The same at every depth, so that the result has no references.
  Value snapshot(const Value &value) const;
  /// `place` names the op, for errors. From now on, the cell may be an alias of what lies in
  /// `shared`.
  void write(Reference target, const Value &content, const std::string &place,
             const Storages &shared = {});
  /// Whether any cell of `earlier` has been written or clobbered since.
  bool differsFrom(const Memory &earlier) const;

  /// `branchValues` and `loopValues` for regions that use references and write to cells.
  Values branch(Scalar condition, llvm::function_ref<Values()> ifTrue,
                llvm::function_ref<Values()> ifFalse);
  Values loop(const Values &initial, llvm::function_ref<Scalar(const Values &)> test,
              llvm::function_ref<Values(const Values &)> step);

private:
  class RegionEffects;

  struct Cell {
    Value content;
    Storages storages;
    /// A view has these two, and neither content nor storages.
    std::optional<Reference> base;
    View view;
    int writes = 0;
    /// The place of the first write that clobbered it, or empty.
    std::string clobberedBy;
  };

  static bool mayAlias(const Storages &a, const Storages &b);
  void clobberAliases(Reference target, bool writesTensor, const std::string &place);
  int newId() { return (*nextId)++; }

  std::map<int, Cell> cells;
  /// For cells and storages alike. Checkpoints share it, so no id is used twice, and a greater id
  /// is always a later one.
  std::shared_ptr<int> nextId = std::make_shared<int>(0);
};

} // namespace pliant::torch
