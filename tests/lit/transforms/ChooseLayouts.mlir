// RUN: pliant-opt %s --choose-layouts | FileCheck %s

// CHECK-LABEL: @columns_go_last_and_readers_follow
// CHECK: -> tensor<4x16xf32>
// CHECK: pliant.contract
// CHECK: -> tensor<4x16xf32>
// CHECK: math.exp
// CHECK: -> tensor<16x4xf32>
func.func @columns_go_last_and_readers_follow(%x: tensor<4x8xf32>) -> tensor<16x4xf32> {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %c16 = arith.constant 16 : i64
  %w = pliant.weight 0 : tensor<8x16xf32>
  %p = pliant.generate [%c16, %c4] -> tensor<16x4xf32> {
  ^bb0(%j: i64, %i: i64):
    %sum = pliant.contract [%c8] rows(%i) columns(%j) -> f32 {
    ^bb0(%k: i64):
      %a = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %w[%k, %j] : tensor<8x16xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  %q = pliant.generate [%c16, %c4] -> tensor<16x4xf32> {
  ^bb0(%j: i64, %i: i64):
    %v = pliant.load %p[%j, %i] : tensor<16x4xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  %y = pliant.generate [%c16, %c4] -> tensor<16x4xf32> {
  ^bb0(%j: i64, %i: i64):
    %v = pliant.load %q[%j, %i] : tensor<16x4xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  return %y : tensor<16x4xf32>
}

// CHECK-LABEL: @result_keeps_its_order
// CHECK: pliant.generate {{.*}} -> tensor<16x4xf32>
func.func @result_keeps_its_order(%x: tensor<4x8xf32>) -> tensor<16x4xf32> {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %c16 = arith.constant 16 : i64
  %w = pliant.weight 0 : tensor<8x16xf32>
  %y = pliant.generate [%c16, %c4] -> tensor<16x4xf32> {
  ^bb0(%j: i64, %i: i64):
    %sum = pliant.contract [%c8] rows(%i) columns(%j) -> f32 {
    ^bb0(%k: i64):
      %a = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %w[%k, %j] : tensor<8x16xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<16x4xf32>
}

// CHECK-LABEL: @contiguous_terms_go_last
// CHECK: pliant.contract [%c3_i64, %c8_i64]
func.func @contiguous_terms_go_last(%x: tensor<4x3x8xf32>, %w: tensor<8x3x4xf32>)
    -> tensor<4x4xf32> {
  %c3 = arith.constant 3 : i64
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%c8, %c3] rows(%i) columns(%j) -> f32 {
    ^bb0(%k: i64, %t: i64):
      %a = pliant.load %x[%i, %t, %k] : tensor<4x3x8xf32> -> f32
      %b = pliant.load %w[%k, %t, %j] : tensor<8x3x4xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @weight_in_a_window_is_transposed
// CHECK: %[[T:.*]] = pliant.generate {{.*}} -> tensor<3x8xf32>
// CHECK: pliant.reduce
// CHECK: pliant.load %[[T]]
func.func @weight_in_a_window_is_transposed(%x: tensor<4x3x8xf32>) -> tensor<4x8xf32> {
  %c3 = arith.constant 3 : i64
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %zero = arith.constant 0.0 : f32
  %w = pliant.weight 0 : tensor<8x3xf32>
  %y = pliant.generate [%c4, %c8] -> tensor<4x8xf32> {
  ^bb0(%i: i64, %c: i64):
    %sum = pliant.reduce [%c3] from %zero -> f32 {
    ^bb0(%tap: i64, %running: f32):
      %a = pliant.load %x[%i, %tap, %c] : tensor<4x3x8xf32> -> f32
      %b = pliant.load %w[%c, %tap] : tensor<8x3xf32> -> f32
      %t = arith.mulf %a, %b : f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4x8xf32>
}
