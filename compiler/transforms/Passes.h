//===- Passes.h - The steps from core IR to planned kernels ---------------===//
// Each file states its pass's contract. Pipeline.cpp says why they run in the
// order that they do.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/codegen/Target.h"
#include "compiler/ir/Program.h"

namespace pliant {

void widenScatterSums(Program &program);
void simplify(Program &program);
void roundForDecisions(Program &program);
void delayUpdates(Program &program);
void inlineViews(Program &program);
void moveScales(Program &program, const Target &target);
void fuseProducers(Program &program, const Target &target);
void chooseLayouts(Program &program);
void packWeights(Program &program, const Target &target);
void formKernels(Program &program, const Target &target);
void formPlainKernels(Program &program);
void expandMath(Program &program);
void planBuffers(Program &program);

} // namespace pliant
