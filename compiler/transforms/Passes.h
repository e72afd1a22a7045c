//===- Passes.h - The steps from core IR to planned kernels ---------------===//
// Each file states its pass's contract. Pipeline.cpp says why they run in the
// order that they do.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/codegen/Target.h"
#include "compiler/ir/Program.h"

namespace pliant {

void simplify(Program &program);
void delayUpdates(Program &program);
void inlineViews(Program &program);
void hoistScales(Program &program);
void fuseProducers(Program &program, const Target &target);
void chooseLayouts(Program &program);
void packWeights(Program &program, const Target &target);
void formKernels(Program &program, const Target &target);
void expandMath(Program &program);
void planBuffers(Program &program);

} // namespace pliant
