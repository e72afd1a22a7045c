//===- ImportTorch.h - Functions of the Torch dialect ---------------------===//
#pragma once

#include "compiler/import/mlir/Family.h"

namespace pliant::torch {

/// Claims each function that has a type or an op of the dialect.
text::Family torchFamily();

} // namespace pliant::torch
