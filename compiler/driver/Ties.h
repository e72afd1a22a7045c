//===- Ties.h - The state of a whole module -------------------------------===//
#pragma once

#include "compiler/codegen/WeightLayout.h"
#include "compiler/ir/Program.h"
#include "compiler/ir/State.h"

namespace pliant {

/// As in `CompileOptions::state`.
using NamePairs = llvm::ArrayRef<std::pair<std::string, std::string>>;

/// What `state` asks of a model that is going to be called `function`, if it is renamed.
std::vector<TieRequest> requestsFor(const std::string &function, NamePairs state,
                                    const llvm::StringMap<int64_t> &axes);

/// The state that one function appends to, and that an earlier one takes as a dense tensor for not
/// knowing that. Each with its axis.
llvm::StringMap<int64_t> axesLearntTooLate(const Program &program);

/// Throws an error unless each pair has found its ports, and all ports of one state agree.
void checkTies(const Program &program, NamePairs state);

/// The `State` section. The first values of state get their places in `weights`.
std::vector<abi::Ties> tiesForFile(const Program &program, WeightLayout &weights);

} // namespace pliant
