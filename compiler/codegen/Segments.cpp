//===- Segments.cpp - Cutting a long host function into short ones --------===//

#include "compiler/codegen/Segments.h"

#include "llvm/Transforms/Utils/CodeExtractor.h"

using namespace llvm;

namespace pliant {

BasicBlock *Segments::cut() {
  BasicBlock *next = BasicBlock::Create(code.getContext(), "", code.function());
  code.CreateBr(next);
  code.SetInsertPoint(next);
  return next;
}

void Segments::emit(size_t count, function_ref<void(size_t)> emitStep) {
  size_t step = 0;
  while (count - step >= stepsInSegment) {
    BasicBlock *first = cut();
    const size_t before = segments.size();
    for (const size_t end = step + stepsInSegment; step < end; ++step)
      emitStep(step);
    if (segments.size() == before)
      segments.emplace_back(first, cut());
  }
  for (; step < count; ++step)
    emitStep(step);
}

void Segments::extract() {
  if (segments.size() < fewestSegments)
    return;
  // A segment cannot return, so a failure leaves it for this block.
  Function &function = *code.function();
  BasicBlock *failed = BasicBlock::Create(code.getContext(), "", &function);
  ReturnInst::Create(code.getContext(), failed);

  SmallVector<SmallVector<BasicBlock *, 0>> regions;
  for (auto [first, end] : segments) {
    regions.emplace_back(make_pointer_range(make_range(first->getIterator(), end->getIterator())));
    for (BasicBlock *block : regions.back())
      if (isa<ReturnInst>(block->getTerminator())) {
        block->getTerminator()->eraseFromParent();
        BranchInst::Create(failed, block);
      }
  }
  const CodeExtractorAnalysisCache cache(function);
  for (ArrayRef<BasicBlock *> region : regions)
    CodeExtractor(region).extractCodeRegion(cache);
}

} // namespace pliant
