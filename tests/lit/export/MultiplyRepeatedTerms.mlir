// RUN: pliant-opt %s --multiply-repeated-terms | FileCheck %s

// CHECK-LABEL: @counting
// CHECK-NOT: pliant.reduce
// CHECK: arith.muli
func.func @counting() -> tensor<i32> {
  %c8 = arith.constant 8 : i64
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %y = pliant.generate [] -> tensor<i32> {
    %sum = pliant.reduce [%c8] from %zero -> i32 {
    ^bb0(%k: i64, %running: i32):
      %next = arith.addi %running, %one : i32
      pliant.yield %next : i32
    }
    pliant.yield %sum : i32
  }
  return %y : tensor<i32>
}
