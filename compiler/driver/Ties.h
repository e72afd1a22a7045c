//===- Ties.h - The state of a whole module -------------------------------===//
#pragma once

#include "compiler/codegen/WeightLayout.h"
#include "compiler/ir/Program.h"
#include "compiler/ir/State.h"

namespace pliant {

/// As in `CompileOptions::state`.
using NamePairs = llvm::ArrayRef<std::pair<std::string, std::string>>;

/// What `state` asks of a model that is going to be called `function`, if it is renamed.
std::vector<TieRequest> requestsFor(const std::string &function, NamePairs state);

/// Throws an error unless each pair has found its ports, and all ports of one state agree.
void checkTies(const Program &program, NamePairs state);

/// The `State` section. The first values of state get their places in `weights`.
std::vector<abi::Ties> tiesForFile(const Program &program, WeightLayout &weights);

} // namespace pliant
