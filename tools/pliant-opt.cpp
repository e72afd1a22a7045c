//===- pliant-opt.cpp - Run passes on core IR, for their tests ------------===//
//   pliant-opt FILE --inline-views --simplify
// The IR holds no weights, so passes that read them are tested through `pliant`.
//===----------------------------------------------------------------------===//

#include "compiler/transforms/Passes.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace pliant;

template <auto Pass>
static void forHost(Program &program) {
  Pass(program, Target::named("host"));
}

int main(int argc, char **argv) {
  const llvm::StringMap<void (*)(Program &)> passes{{"--simplify", simplify},
                                                    {"--delay-updates", delayUpdates},
                                                    {"--inline-views", inlineViews},
                                                    {"--round-for-decisions", roundForDecisions},
                                                    {"--move-scales", forHost<moveScales>},
                                                    {"--fuse-producers", forHost<fuseProducers>},
                                                    {"--choose-layouts", chooseLayouts},
                                                    {"--form-kernels", forHost<formKernels>},
                                                    {"--expand-math", expandMath},
                                                    {"--plan-buffers", planBuffers}};
  const llvm::ArrayRef<char *> arguments(argv + 1, argv + argc);
  if (arguments.empty() ||
      !llvm::all_of(arguments.drop_front(), [&](char *name) { return passes.contains(name); })) {
    llvm::errs() << "Usage: pliant-opt FILE [" << llvm::join(passes.keys(), " | ") << "]...\n";
    return 2;
  }

  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  Program program(context);
  program.module = mlir::parseSourceFile<mlir::ModuleOp>(arguments.front(), &context);
  if (!program.module)
    return 1;
  for (const char *name : arguments.drop_front())
    passes.at(name)(program);
  if (mlir::failed(mlir::verify(*program.module)))
    return 1;
  llvm::outs() << *program.module << '\n';
  return 0;
}
