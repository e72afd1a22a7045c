// RUN: pliant-opt %s --tabulate-positions --simplify | FileCheck %s

// CHECK-LABEL: @rows_share_their_quotients
// CHECK: %[[TABLE:.*]] = pliant.generate {{.*}} -> tensor<100xi64>
// CHECK: pliant.floor_div
// CHECK: pliant.generate {{.*}} -> tensor<5x100xf32>
// CHECK-NOT: pliant.floor_div
// CHECK: %[[AT:.*]] = pliant.load %[[TABLE]]
// CHECK: pliant.load %arg0[%{{.*}}, %[[AT]]]
func.func @rows_share_their_quotients(%x: tensor<5x15xf32>) -> tensor<5x100xf32> {
  %c5 = arith.constant 5 : i64
  %c7 = arith.constant 7 : i64
  %c100 = arith.constant 100 : i64
  %y = pliant.generate [%c5, %c100] -> tensor<5x100xf32> {
  ^bb0(%i: i64, %j: i64):
    %at = pliant.floor_div %j, %c7
    %v = pliant.load %x[%i, %at] : tensor<5x15xf32> -> f32
    pliant.yield %v : f32
  }
  return %y : tensor<5x100xf32>
}

// CHECK-LABEL: @position_that_moves_with_the_row_stays
// CHECK-NOT: xi64>
func.func @position_that_moves_with_the_row_stays(%x: tensor<15xf32>) -> tensor<5x100xf32> {
  %c5 = arith.constant 5 : i64
  %c7 = arith.constant 7 : i64
  %c100 = arith.constant 100 : i64
  %y = pliant.generate [%c5, %c100] -> tensor<5x100xf32> {
  ^bb0(%i: i64, %j: i64):
    %both = arith.addi %i, %j overflow<nsw> : i64
    %at = pliant.floor_div %both, %c7
    %v = pliant.load %x[%at] : tensor<15xf32> -> f32
    pliant.yield %v : f32
  }
  return %y : tensor<5x100xf32>
}
