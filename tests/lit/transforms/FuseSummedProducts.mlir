// RUN: pliant-opt %s --fuse-summed-products --find-contractions | FileCheck %s

// CHECK-LABEL: @product_and_sum_make_a_contraction
// CHECK-NOT: tensor<4x4x8xf32>
// CHECK: pliant.contract
func.func @product_and_sum_make_a_contraction(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>)
    -> tensor<4x4xf32> {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %zero = arith.constant 0.0 : f32
  %p = pliant.generate [%c4, %c4, %c8] -> tensor<4x4x8xf32> {
  ^bb0(%i: i64, %j: i64, %k: i64):
    %a = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
    %b = pliant.load %w[%k, %j] : tensor<8x4xf32> -> f32
    %t = arith.mulf %a, %b : f32
    pliant.yield %t : f32
  }
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.reduce [%c8] from %zero -> f32 {
    ^bb0(%k: i64, %running: f32):
      %t = pliant.load %p[%i, %j, %k] : tensor<4x4x8xf32> -> f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @other_term_is_left_for_later
// CHECK: arith.subf
// CHECK: pliant.generate
// CHECK: pliant.reduce
func.func @other_term_is_left_for_later(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>)
    -> tensor<4x4xf32> {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %zero = arith.constant 0.0 : f32
  %p = pliant.generate [%c4, %c4, %c8] -> tensor<4x4x8xf32> {
  ^bb0(%i: i64, %j: i64, %k: i64):
    %a = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
    %b = pliant.load %w[%k, %j] : tensor<8x4xf32> -> f32
    %t = arith.subf %a, %b : f32
    pliant.yield %t : f32
  }
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.reduce [%c8] from %zero -> f32 {
    ^bb0(%k: i64, %running: f32):
      %t = pliant.load %p[%i, %j, %k] : tensor<4x4x8xf32> -> f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4x4xf32>
}
