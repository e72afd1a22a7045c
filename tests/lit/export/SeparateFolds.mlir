// RUN: pliant-opt %s --separate-folds | FileCheck %s

// CHECK-LABEL: @rounding_is_another_formula
// CHECK: %[[SUMS:.*]] = pliant.generate {{.*}} -> tensor<4xf32>
// CHECK: pliant.reduce
// CHECK: pliant.generate {{.*}} -> tensor<4xf16>
// CHECK-NOT: pliant.reduce
// CHECK: pliant.load %[[SUMS]]
func.func @rounding_is_another_formula(%x: tensor<4x8xf16>) -> tensor<4xf16> {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c4] -> tensor<4xf16> {
  ^bb0(%i: i64):
    %sum = pliant.reduce [%c8] from %zero -> f32 {
    ^bb0(%k: i64, %running: f32):
      %term = pliant.load %x[%i, %k] : tensor<4x8xf16> -> f32
      %next = arith.addf %running, %term : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4xf16>
}

// CHECK-LABEL: @fold_of_varying_length_stays
// CHECK: pliant.generate
// CHECK-NOT: pliant.generate
func.func @fold_of_varying_length_stays(%x: tensor<4xf16>) -> tensor<4xf16> {
  %c4 = arith.constant 4 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c4] -> tensor<4xf16> {
  ^bb0(%i: i64):
    %sum = pliant.reduce [%i] from %zero -> f32 {
    ^bb0(%k: i64, %running: f32):
      %term = pliant.load %x[%k] : tensor<4xf16> -> f32
      %next = arith.addf %running, %term : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4xf16>
}
