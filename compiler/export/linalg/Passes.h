//===- Passes.h - Bringing formulas into the form of linalg ops -----------===//
// These rewrite the core IR. Each file states its pass's contract.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/ir/Program.h"

namespace pliant::exported {

void absorbPermutations(Program &program);
void splitDividedLoops(Program &program);
void multiplyRepeatedTerms(Program &program);
void separateFolds(Program &program);
void fuseElementwise(Program &program);

} // namespace pliant::exported
