// RUN: pliant-opt %s --widen-filters --simplify | FileCheck %s

// CHECK-LABEL: @the_weight_stays_bytes_and_the_window_reads_a_copy
// CHECK: pliant.weight 0 : tensor<3x16xi8>
// CHECK: %[[WIDE:.*]] = pliant.generate {{.*}} -> tensor<3x16xi32>
// CHECK: pliant.reduce
// CHECK: pliant.load %[[WIDE]]
func.func @the_weight_stays_bytes_and_the_window_reads_a_copy(%x: tensor<10x16xi8>)
    -> tensor<8x16xi32> {
  %c3 = arith.constant 3 : i64
  %c8 = arith.constant 8 : i64
  %c16 = arith.constant 16 : i64
  %zero = arith.constant 0 : i32
  %w = pliant.weight 0 : tensor<3x16xi8>
  %y = pliant.generate [%c8, %c16] -> tensor<8x16xi32> {
  ^bb0(%p: i64, %c: i64):
    %sum = pliant.reduce [%c3] from %zero -> i32 {
    ^bb0(%t: i64, %running: i32):
      %at = arith.addi %p, %t overflow<nsw> : i64
      %pixel = pliant.load %x[%at, %c] : tensor<10x16xi8> -> i8
      %a = arith.extui %pixel : i8 to i32
      %weight = pliant.load %w[%t, %c] : tensor<3x16xi8> -> i8
      %b = arith.extsi %weight : i8 to i32
      %term = arith.muli %a, %b : i32
      %next = arith.addi %running, %term : i32
      pliant.yield %next : i32
    }
    pliant.yield %sum : i32
  }
  return %y : tensor<8x16xi32>
}
