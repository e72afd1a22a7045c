// RUN: pliant-opt %s --move-scales --simplify | FileCheck %s
// RUN: pliant-opt %s --target=sm_80 --move-scales --simplify | FileCheck %s --check-prefix=GPU

// GPU-LABEL: @moderate_scale_moves_left
// GPU: arith.mulf
// GPU: pliant.contract
// GPU-LABEL: @scale_above_one_stays

// CHECK-LABEL: @moderate_scale_moves_left
// CHECK-NOT: arith.mulf
// CHECK: pliant.contract
// CHECK: %[[X:.*]] = pliant.load %arg0
// CHECK-NEXT: %[[W:.*]] = pliant.load %arg1
// CHECK-NEXT: %[[A:.*]] = arith.mulf %[[X]]
// CHECK-NEXT: pliant.yield %[[A]], %[[W]]
func.func @moderate_scale_moves_left(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>) -> tensor<4x4xf32> {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %scale = arith.constant 0.25 : f32
  %p = pliant.generate [%c8, %c4] -> tensor<8x4xf32> {
  ^bb0(%k: i64, %j: i64):
    %v = pliant.load %w[%k, %j] : tensor<8x4xf32> -> f32
    %e = arith.mulf %v, %scale : f32
    pliant.yield %e : f32
  }
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%c8] rows(%i) columns(%j) -> f32 {
    ^bb0(%k: i64):
      %a = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %p[%k, %j] : tensor<8x4xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @scale_above_one_stays
// CHECK: arith.mulf
// CHECK: pliant.contract
// CHECK-NOT: arith.mulf
// CHECK: return
func.func @scale_above_one_stays(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>) -> tensor<4x4xf32> {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %scale = arith.constant 2.0 : f32
  %p = pliant.generate [%c8, %c4] -> tensor<8x4xf32> {
  ^bb0(%k: i64, %j: i64):
    %v = pliant.load %w[%k, %j] : tensor<8x4xf32> -> f32
    %e = arith.mulf %v, %scale : f32
    pliant.yield %e : f32
  }
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%c8] rows(%i) columns(%j) -> f32 {
    ^bb0(%k: i64):
      %a = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %p[%k, %j] : tensor<8x4xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @tiny_scale_stays
// CHECK: arith.mulf
// CHECK: pliant.contract
// CHECK-NOT: arith.mulf
// CHECK: return
func.func @tiny_scale_stays(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>) -> tensor<4x4xf32> {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %scale = arith.constant 1.0e-10 : f32
  %p = pliant.generate [%c8, %c4] -> tensor<8x4xf32> {
  ^bb0(%k: i64, %j: i64):
    %v = pliant.load %w[%k, %j] : tensor<8x4xf32> -> f32
    %e = arith.mulf %v, %scale : f32
    pliant.yield %e : f32
  }
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%c8] rows(%i) columns(%j) -> f32 {
    ^bb0(%k: i64):
      %a = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %p[%k, %j] : tensor<8x4xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4x4xf32>
}
