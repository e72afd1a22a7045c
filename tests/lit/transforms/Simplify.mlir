// RUN: pliant-opt %s --simplify | FileCheck %s

// CHECK-LABEL: @hoisting_stops_below_a_check
// CHECK-NEXT: pliant.check
// CHECK-NEXT: arith.muli
// CHECK-NEXT: pliant.generate
func.func @hoisting_stops_below_a_check(%n: i64, %valid: i1) -> tensor<?xi64> {
  pliant.check %valid, "invalid"
  %y = pliant.generate [%n] -> tensor<?xi64> {
  ^bb0(%i: i64):
    %square = arith.muli %n, %n : i64
    pliant.yield %square : i64
  }
  return %y : tensor<?xi64>
}
