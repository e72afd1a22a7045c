//===- KeyRange.h - The keys that a mask leaves, in generated code --------===//
#pragma once

#include "compiler/codegen/Arithmetic.h"

namespace pliant {

/// [begin, end), which may be empty by any amount.
struct KeyRange {
  /// Keeps the keys for which `slope * key + offset` is not negative.
  void narrow(Code &code, Register slope, Register offset) {
    Register zero = code.i64(0), one = code.i64(1);
    Register steps =
        floorDivide(code, offset, code.max(code.max(slope, code.CreateNeg(slope)), one), {}, {1});
    Register ifLevel = code.CreateSelect(code.less(offset, zero), zero, end);
    end = code.CreateSelect(code.less(slope, zero), code.min(end, code.add(steps, one)),
                            code.CreateSelect(code.CreateIsNull(slope), ifLevel, end));
    begin =
        code.CreateSelect(code.less(zero, slope), code.max(begin, code.CreateNeg(steps)), begin);
  }

  Register begin, end;
};

} // namespace pliant
