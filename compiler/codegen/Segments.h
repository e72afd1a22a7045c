//===- Segments.h - Cutting a long host function into short ones ----------===//
// LLVM takes time that is more than linear in the length of a function. So the
// host's code is written as one, and runs of it are then moved to functions of
// their own, where it is long enough for that to matter.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/codegen/Code.h"
#include "compiler/schedule/Plans.h"

namespace pliant {

class Segments {
public:
  Segments(Code &code, plan::SegmentsAttr plan)
      : code(code), stepsInSegment(plan.getOps()), fewestSegments(plan.getFewest()) {}

  /// Calls `emitStep` for each of `count` steps, between any two of which the code may be cut.
  void emit(size_t count, llvm::function_ref<void(size_t)> emitStep);
  /// Does the cutting, once the function is complete.
  void extract();

private:
  /// Continues in a new block, at the end of the function.
  llvm::BasicBlock *cut();

  Code &code;
  size_t stepsInSegment, fewestSegments;
  /// The first block of each, and the one after its last. None is inside another.
  llvm::SmallVector<std::pair<llvm::BasicBlock *, llvm::BasicBlock *>> segments;
};

} // namespace pliant
