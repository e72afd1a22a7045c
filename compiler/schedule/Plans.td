//===- Plans.td - The scheduler's decisions, as attributes -*- tablegen -*-===//
// A plan sits on the op that it is about, under its own mnemonic, and the
// emitters follow it. Where a choice depends on sizes, the plan holds the
// constants of a small formula, which its description gives.
//===----------------------------------------------------------------------===//

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::pliant::plan";
  let useDefaultAttributePrinterParser = 1;
}

class Plan<string name, string keyword> : AttrDef<Plan_Dialect, name> {
  let mnemonic = keyword;
  let assemblyFormat = "`<` struct(params) `>`";
}

/// A number that is not printed if it is 0.
def OptionalCount : DefaultValuedParameter<"int64_t", "0">;

/// A list, in square brackets.
class ListOf<string element> : ArrayRefParameter<element> {
  let parser = "::pliant::plan::parseList<" # element # ">($_parser)";
  let printer = "::pliant::plan::printList($_printer, $_self)";
}
class OptionalListOf<string element> : ListOf<element> {
  let defaultValue = cppStorageType # "()";
  let comparator = cppType # "($_lhs) == " # cppType # "($_rhs)";
}

//===----------------------------------------------------------------------===//
// Algorithms
//===----------------------------------------------------------------------===//

def WinogradAttr : Plan<"Winograd", "winograd"> {
  let summary = "On the products that stand for a 3x3 convolution, by squares of `tile` pixels";
  let parameters = (ins "int64_t":$tile);
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

def StretchKind : I32Enum<"StretchKind", "what a stretch covers of the points that are left", [
  // Whole trips, if the guards of all `peeled` loads hold. They are then read without guards.
  I32EnumCase<"Interior", 0, "interior">,
  // Whole trips.
  I32EnumCase<"Whole", 1, "whole">,
  // All of them, with some lanes of the last trip turned off.
  I32EnumCase<"Masked", 2, "masked">,
  // Whole trips, if each fold would fill less than half of a vector. The folds then have none.
  I32EnumCase<"ShortFolds", 3, "short_folds">
]> {
  let cppNamespace = "::pliant::plan";
}

def StretchAttr : Plan<"Stretch", "stretch"> {
  let summary = "One copy of an inner loop, which takes `lanes` points in each trip";
  let description = [{ With more lanes than a register has, the loop is unrolled. }];
  let parameters = (ins "int64_t":$lanes, EnumParameter<StretchKind>:$kind);
  let assemblyFormat = "`<` $lanes $kind `>`";
  let genVerifyDecl = 1;
}

def SweepAttr : Plan<"Sweep", "sweep"> {
  let summary = "How a stage, an epilogue, a computed factor or an independent loop is visited";
  let description = [{
    The axes `inner` run as one loop, which gets the vector. Each of `stretches` goes on along it
    from where the one before has stopped.
  }];
  let parameters = (ins ListOf<"int64_t">:$inner, ListOf<"StretchAttr">:$stretches);
  let genVerifyDecl = 1;
}

def JoinAttr : Plan<"Join", "join"> {
  let summary = "On a lone stage: its last `loops` outer loops may turn out to continue the inner one";
  let description = [{
    The sizes decide whether an operand is broadcast. Those loops that every address then goes
    through evenly run as part of the inner loop, so that short rows still fill vectors.
  }];
  let parameters = (ins "int64_t":$loops);
  let assemblyFormat = "`<` $loops `>`";
}

def BundleKind : I32Enum<"BundleKind", "what the trips of a bundle do together", [
  // Each `transposed` load reads a square along the bundle, and turns it in registers.
  I32EnumCase<"Transposed", 0, "transposed">,
  // The bundle is the whole last axis, and its vectors are interleaved before they are stored.
  I32EnumCase<"Interleaved", 1, "interleaved">,
  // They are written out side by side, also inside folds, and so share loads and arithmetic.
  I32EnumCase<"Jammed", 2, "jammed">
]> {
  let cppNamespace = "::pliant::plan";
}

def BundleAttr : Plan<"Bundle", "bundle"> {
  let summary = "On a lone stage: `trips` of a second loop run in each trip of the inner one";
  let description = [{ The `axes` run as one loop, and the stage's sweep is over the others. }];
  let parameters = (ins EnumParameter<BundleKind>:$kind, ListOf<"int64_t">:$axes, "int64_t":$trips);
  let assemblyFormat = "`<` $kind $axes `by` $trips `>`";
  let genVerifyDecl = 1;
}

def VectorFoldAttr : Plan<"VectorFold", "vector_fold"> {
  let summary = "On a `pliant.reduce` whose terms are taken a vector at a time";
  let description = [{
    The axes `inner` run as one loop, with `accumulators` vectors of `lanes` in each trip, and then
    a masked vector at a time. Its sums are carried after `carry_every` trips. The op's `fold` plan
    is for the loops around that one.
  }];
  let parameters = (ins ListOf<"int64_t">:$inner, "int64_t":$lanes, "int64_t":$accumulators,
                        OptionalCount:$carry_every);
  let genVerifyDecl = 1;
}

def FoldAttr : Plan<"Fold", "fold"> {
  let summary = "The scalar loops of a `pliant.reduce`";
  let description = [{
    The loops over the axes `unrolled` are written out. Sums of floats are carried into a
    compensated total after `carry_every` steps, or never if that is 0.
  }];
  let parameters = (ins OptionalListOf<"int64_t">:$unrolled, OptionalCount:$carry_every);
}

//===----------------------------------------------------------------------===//
// Threads
//===----------------------------------------------------------------------===//

def WorkAttr : Plan<"Work", "work"> {
  let summary = "On a stage or a fold: about how many ops one point takes, apart from its folds";
  let description = [{
    The launch multiplies it by those sizes of the op, and of the ops around it, that it knows. A
    guess at the other trips is already in the number.
  }];
  let parameters = (ins "int64_t":$ops);
  let assemblyFormat = "`<` $ops `>`";
}

def GrainAttr : Plan<"Grain", "grain"> {
  let summary = "How a kernel's points, or its blocks of rows, are cut into pieces for threads";
  let description = [{
        pieces = max(min(work / least_work, threads * per_thread), work / most_work)

    Each piece starts at a multiple of `multiple`. With less work than `alone_below`, the calling
    thread runs the kernel without the thread pool.
  }];
  let parameters = (ins "int64_t":$multiple, "int64_t":$least_work, "int64_t":$most_work,
                        "int64_t":$per_thread, "int64_t":$alone_below);
  let genVerifyDecl = 1;
}

def RowBlocksAttr : Plan<"RowBlocks", "row_blocks"> {
  let summary = "How many rows a thread takes through all the stages of a kernel at once";
  let description = [{
        height = max(elements / the longest row, fewest_rows)

    The blocks of one matrix of a batch are then made equally high.
  }];
  let parameters = (ins "int64_t":$elements, "int64_t":$fewest_rows);
  let genVerifyDecl = 1;
}

def HaloAttr : Plan<"Halo", "halo"> {
  let summary = "On the first stage of a chain: which of its rows a block needs";
  let description = [{
    Row `h` of the later stages needs `rows` of them from `stride * h + first` on, as far as they
    exist. A block stays within one image, and there are as many blocks for each thread.
  }];
  let parameters = (ins "int64_t":$stride, "int64_t":$first, "int64_t":$rows);
}

def SpanAttr : Plan<"Span", "span"> {
  let summary = "On a stage: the ranges of its points that one sweep covers";
  let description = [{
    A range never cuts the last `whole_loops` loops, which so need no bounds. Unless `poll_every` is
    0, a range is no longer than that, and the thread looks for a cancelled call before each.
  }];
  let parameters = (ins OptionalCount:$whole_loops, OptionalCount:$poll_every);
}

//===----------------------------------------------------------------------===//
// The host
//===----------------------------------------------------------------------===//

def StackAttr : Plan<"Stack", "stack"> {
  let summary = "The 8-byte words of stack that hold each result of a host op, or 0 for the arena";
  let parameters = (ins ListOf<"int64_t">:$words);
}

def SegmentsAttr : Plan<"Segments", "segments"> {
  let summary = "Each run of `ops` host ops becomes a function, if there are `fewest` such runs";
  let parameters = (ins "int64_t":$ops, "int64_t":$fewest);
  let genVerifyDecl = 1;
}

include "compiler/schedule/TilePlans.td"
include "compiler/schedule/gpu/Plans.td"
