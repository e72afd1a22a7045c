//===- Ops.td - The pliant dialect -------------------------*- tablegen -*-===//
// What arith, math, scf, func and tensor cannot say. Throughout:
//   - Sizes and indices are i64. Every tensor with a dynamic size that an op
//     here reads gets its sizes from the operands of the op that made it.
//   - Tensors are dense and row-major, with a byte for an i1.
//   - Elements of 16-bit float tensors are read and written as f32.
//   - Tensors are made on the host: in a public function, outside any formula.
//     In a kernel, only the stages make them.
//   - The scheduler's plans are attributes of these ops: see schedule/Plans.td.
//===----------------------------------------------------------------------===//

include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Pliant_Dialect : Dialect {
  let name = "pliant";
  let cppNamespace = "::pliant::ir";
}

// What the types cannot say of an op is in Verifiers.cpp.
class Pliant_Op<string mnemonic, list<Trait> traits = []> : Op<Pliant_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
}

def AnyScalar : AnyTypeOf<[AnySignlessInteger, AnyFloat]>;

//===----------------------------------------------------------------------===//
// Sizes
//===----------------------------------------------------------------------===//

def FloorDivOp : Pliant_Op<"floor_div", [Pure]> {
  let summary = "Division that rounds down and never traps";
  let arguments = (ins I64:$dividend, I64:$divisor);
  let results = (outs I64:$result);
  let assemblyFormat = "operands attr-dict";
  let hasVerifier = 0;
}

def BroadcastOp : Pliant_Op<"broadcast", [Pure]> {
  let summary = "The first of the sizes that is not 1, or else 1";
  let arguments = (ins Variadic<I64>:$sizes);
  let results = (outs I64:$result);
  let assemblyFormat = "$sizes attr-dict";
}

def BindOp : Pliant_Op<"bind", [NoMemoryEffect]> {
  let summary = "A symbol for a value that is known to lie within bounds";
  let arguments = (ins I64:$value, I64Attr:$lowest, I64Attr:$highest);
  let results = (outs I64:$result);
  let assemblyFormat = "$value `in` $lowest `to` $highest attr-dict";
}

def CheckOp : Pliant_Op<"check", [MemoryEffects<[MemWrite]>]> {
  let summary = "Fails the call unless the condition holds";
  let description = [{
    On the host, nothing after a failed check runs, and no pass moves an op above one. In a kernel,
    the failure is recorded and the kernel goes on. `{0}` in the message stands for the first value.
  }];
  let arguments = (ins I1:$condition, StrAttr:$message, Variadic<I64>:$values);
  let assemblyFormat = "$condition `,` $message (`(` $values^ `)`)? attr-dict";
}

def OpaqueOp : Pliant_Op<"opaque", [AllTypesMatch<["value", "result"]>]> {
  let summary = "The identity, which no pass sees through";
  let arguments = (ins AnyType:$value);
  let results = (outs Res<AnyType, "", [MemAlloc]>:$result);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

def NonceOp : Pliant_Op<"nonce"> {
  let summary = "A number that differs each time that the host comes here";
  let description = [{ If it is `repeatable`, every call sees the same numbers in the same order. }];
  let arguments = (ins UnitAttr:$repeatable);
  let results = (outs Res<I64, "", [MemAlloc]>:$result);
  let assemblyFormat = "(`repeatable` $repeatable^)? attr-dict";
}

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

def WeightOp : Pliant_Op<"weight", [Pure]> {
  let summary = "An entry of the program's weight table";
  let arguments = (ins I64Attr:$id);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "$id attr-dict `:` type($result)";
}

def ReshapeOp : Pliant_Op<"reshape", [NoMemoryEffect]> {
  let summary = "The same memory under these sizes";
  let description = [{ Also ties sizes to an argument or to the result of a region. }];
  let arguments = (ins AnyRankedTensor:$source, Variadic<I64>:$sizes);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$source `[` $sizes `]` attr-dict `:` type($source) `->` type($result)";
}

def GenerateOp : Pliant_Op<"generate", [NoMemoryEffect, SingleBlock]> {
  let summary = "Tensors whose elements are a function of their index";
  let description = [{
    The body takes an index and yields one element of each result. It has no branches, and an
    `scf.while` in it keeps it from becoming vector code.

    In a kernel of several stages, `rows` lists the axes that the stages share.
  }];
  let arguments = (ins Variadic<I64>:$sizes, OptionalAttr<DenseI64ArrayAttr>:$rows);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    ` ` `[` $sizes `]` (`rows` $rows^)? `->` type($results) attr-dict-with-keyword $region
  }];
}

def LoadOp : Pliant_Op<"load", [NoMemoryEffect, AttrSizedOperandSegments]> {
  let summary = "One element";
  let description = [{ If the guard is false, nothing is read and the result is arbitrary. }];
  let arguments = (ins AnyRankedTensor:$tensor, Variadic<I64>:$index, Optional<I1>:$guard);
  let results = (outs AnyScalar:$result);
  let assemblyFormat = [{
    $tensor `[` $index `]` (`if` $guard^)? attr-dict `:` type($tensor) `->` type($result)
  }];
}

def ReduceOp : Pliant_Op<"reduce", [RecursiveMemoryEffects, SingleBlock, AttrSizedOperandSegments,
                                    RangedTypesMatchWith<"results have the types of the initial values",
                                                         "results", "initial", "$_self">]> {
  let summary = "Folds scalars over an index space, in row-major order";
  let description = [{
    The body takes an index and the running values, and yields the next ones. If it only combines
    each with a term by an associative operation, the terms may be reordered.
  }];
  let arguments = (ins Variadic<I64>:$sizes, Variadic<AnyScalar>:$initial);
  let results = (outs Variadic<AnyScalar>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    ` ` `[` $sizes `]` `from` $initial `->` type($results) attr-dict-with-keyword $region
  }];
  let extraClassDeclaration = [{
    mlir::Block::BlockArgListType getIndex() {
      return getBody()->getArguments().take_front(getSizes().size());
    }
    mlir::Block::BlockArgListType getRunning() {
      return getBody()->getArguments().drop_front(getSizes().size());
    }
  }];
}

def ContractOp : Pliant_Op<"contract", [RecursiveMemoryEffects, SingleBlock,
                                        AttrSizedOperandSegments, HasParent<"GenerateOp">]> {
  let summary = "One sum of a batch of matrix products";
  let description = [{
    The sum, in any order, of A times B over the terms `sizes`. The body takes a term's index and
    yields the two factors, which are any formulas. `batch`, `rows` and `columns` share out the
    index of the `pliant.generate` around it, leaving out axes of size 1. A does not depend on the
    columns, nor B on the rows. The rest of that formula is the epilogue:

    ```mlir
    pliant.generate [%m, %n] -> tensor<?x?xf32> {
    ^bb0(%i: i64, %j: i64):
      %sum = pliant.contract [%depth] rows(%i) columns(%j) -> f32 {
      ^bb0(%k: i64):
        %a = pliant.load %x[%i, %k] : tensor<?x?xf32> -> f32
        %b = pliant.load %w[%k, %j] : tensor<?x?xf32> -> f32
        pliant.yield %a, %b : f32, f32
      }
      %y = math.tanh %sum : f32
      pliant.yield %y : f32
    }
    ```

    It is a scalar in a formula so that fusion stays substitution: it moves into its reader with
    the rest of its formula, and the reader becomes more of the epilogue.

    The factors have the type of the sum. Those of an i32 sum may also be bytes, which are signed
    but for an `unsigned_a`.
  }];
  let arguments = (ins Variadic<I64>:$sizes, Variadic<I64>:$batch, Variadic<I64>:$rows,
                       Variadic<I64>:$columns, UnitAttr:$unsigned_a);
  let results = (outs AnyScalar:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    ` ` `[` $sizes `]` (`batch` `(` $batch^ `)`)? (`rows` `(` $rows^ `)`)? `columns` `(` $columns `)`
    (`unsigned_a` $unsigned_a^)? `->` type($result) attr-dict-with-keyword $region
  }];
  let extraClassDeclaration = [{
    mlir::Block::BlockArgListType getIndex() { return getBody()->getArguments(); }
    mlir::Value getA() { return getBody()->back().getOperand(0); }
    mlir::Value getB() { return getBody()->back().getOperand(1); }
  }];
}

def AttendOp : Pliant_Op<"attend", [RecursiveMemoryEffects, SingleBlock, AttrSizedOperandSegments,
                                    HasParent<"GenerateOp">]> {
  let summary = "One element of attention: an average of values, weighted by a softmax";
  let description = [{
    For each key, `factors` gives the query's and the key's element at a feature, and their
    products add up to a score. `logit` turns the score into what the softmax is taken of, and
    `value` gives what is averaged. If every logit is minus infinity the result is NaN, or 0 with
    `zero_if_masked`. With no keys it is 0. The weights may be rounded to the type of the values.

    The axes are shared out as for `pliant.contract`: keys and values do not depend on the `rows`,
    and only values depend on the `column`.
  }];
  let arguments = (ins I64:$keys, I64:$features, Variadic<I64>:$batch, Variadic<I64>:$rows,
                       I64:$column, UnitAttr:$zero_if_masked);
  let results = (outs F32:$result);
  let regions = (region SizedRegion<1>:$factors, SizedRegion<1>:$logit, SizedRegion<1>:$value);
  let assemblyFormat = [{
    ` ` `[` $keys `,` $features `]` (`batch` `(` $batch^ `)`)? (`rows` `(` $rows^ `)`)?
    `column` `(` $column `)` (`zero_if_masked` $zero_if_masked^)? attr-dict-with-keyword
    `factors` $factors `logit` $logit `value` $value
  }];
}

def YieldOp : Pliant_Op<"yield", [Pure, Terminator, ParentOneOf<["GenerateOp", "ReduceOp",
                                                                 "ContractOp", "AttendOp",
                                                                 "UpdateOp"]>]> {
  let summary = "Ends a body, whose op checks the values";
  let arguments = (ins Variadic<AnyScalar>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
  let hasVerifier = 0;
}

//===----------------------------------------------------------------------===//
// Updates in place
//===----------------------------------------------------------------------===//

def OwnOp : Pliant_Op<"own"> {
  let summary = "A private copy, with room for at least as many elements";
  let description = [{ If the source is not used again, its memory is taken over. }];
  let arguments = (ins AnyRankedTensor:$source, Variadic<I64>:$sizes);
  let results = (outs Res<AnyRankedTensor, "", [MemAlloc]>:$result);
  let assemblyFormat = "$source `[` $sizes `]` attr-dict `:` type($source) `->` type($result)";
}

def UpdateOp : Pliant_Op<"update", [NoMemoryEffect, SingleBlock, AttrSizedOperandSegments,
                                    RangedTypesMatchWith<"results have the types of the buffers",
                                                         "results", "buffers", "$_self">]> {
  let summary = "Runs imperative code, once for each row, on tensors from `pliant.own`";
  let description = [{ The body takes the row's index and the buffers. Rows are independent. }];
  let arguments = (ins Variadic<I64>:$sizes, Variadic<AnyRankedTensor>:$buffers);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    ` ` `[` $sizes `]` $buffers `->` type($results) attr-dict-with-keyword $region
  }];
}

def ReadOp : Pliant_Op<"read", [MemoryEffects<[MemRead]>]> {
  let summary = "One element of a buffer of the `pliant.update` around it";
  let arguments = (ins AnyRankedTensor:$buffer, Variadic<I64>:$index);
  let results = (outs AnyScalar:$result);
  let assemblyFormat = "$buffer `[` $index `]` attr-dict `:` type($buffer) `->` type($result)";
}

def WriteOp : Pliant_Op<"write", [MemoryEffects<[MemWrite]>]> {
  let summary = "Sets one element of a buffer of the `pliant.update` around it";
  let arguments = (ins AnyScalar:$value, AnyRankedTensor:$buffer, Variadic<I64>:$index);
  let assemblyFormat = [{
    $value `,` $buffer `[` $index `]` attr-dict `:` type($value) `,` type($buffer)
  }];
}

//===----------------------------------------------------------------------===//
// After fusion
//===----------------------------------------------------------------------===//

def LaunchOp : Pliant_Op<"launch", [AttrSizedOperandSegments,
                                    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Allocates the results and runs a kernel";
  let description = [{
    A kernel is a private function of `pliant.generate` stages, or of one `pliant.update`. `sizes`
    holds those of all results, end to end. If any of `idle_if_zero` is 0, nothing needs the
    results, and the kernel does not run.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<AnyType>:$inputs, Variadic<I64>:$sizes,
                       Variadic<I64>:$idle_if_zero);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let assemblyFormat = [{
    $kernel `(` $inputs `)` `[` $sizes `]` (`idle_if_zero` `(` $idle_if_zero^ `)`)? attr-dict
    `:` functional-type($inputs, $results)
  }];
}

def RetainOp : Pliant_Op<"retain"> {
  let summary = "Takes another reference to a tensor's memory";
  let arguments = (ins AnyRankedTensor:$tensor);
  let assemblyFormat = "$tensor attr-dict `:` type($tensor)";
}

def ReleaseOp : Pliant_Op<"release"> {
  let summary = "Drops a reference to a tensor's memory";
  let arguments = (ins AnyRankedTensor:$tensor);
  let assemblyFormat = "$tensor attr-dict `:` type($tensor)";
}
