//===- Stores.td - Tensors with room to spare --------------*- tablegen -*-===//
// Few files need this op, so it has a header of its own: State.h.
//===----------------------------------------------------------------------===//

include "compiler/ir/Ops.td"

def ReserveOp : Pliant_Op<"reserve"> {
  let summary = "A private store, with room for `needed` rows along an axis";
  let description = [{
    It starts with the first `length` rows of the source, and its size on that axis is `capacity`.
    The update that takes it leaves the first `unchanged` rows alone. If the source is not used
    again and has the room, its memory is taken over.
  }];
  let arguments = (ins AnyRankedTensor:$source, I64Attr:$axis, I64:$length, I64:$unchanged,
                       I64:$needed);
  let results = (outs Res<AnyRankedTensor, "", [MemAlloc]>:$store, I64:$capacity);
  let assemblyFormat = [{
    $source `along` $axis `from` $length `to` $needed `keeping` $unchanged attr-dict
    `:` type($source) `->` type($store)
  }];
}
