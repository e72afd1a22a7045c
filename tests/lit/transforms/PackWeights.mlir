// RUN: pliant-opt %s --target=x86-64-v3 --pack-weights | FileCheck %s
// RUN: pliant-opt %s --target=x86-64-v4 --pack-weights | FileCheck %s
// RUN: pliant-opt %s --target=aarch64 --pack-weights | FileCheck %s
// RUN: pliant-opt %s --target=sm_80 --pack-weights | FileCheck %s --implicit-check-not=packed \
// RUN:   --check-prefix=GPU
// GPU: pliant.weight 0

// CHECK-LABEL: @floats_go_in_strips_of_16
// CHECK: {cycle_bytes = 1024 : i64, packed} : tensor<1x2x8x16xf32> -> f32
func.func @floats_go_in_strips_of_16(%x: tensor<4x8xf32>) -> tensor<4x20xf32> {
  %m = arith.constant 4 : i64
  %n = arith.constant 20 : i64
  %k = arith.constant 8 : i64
  %w = pliant.weight 0 : tensor<20x8xf32>
  %y = pliant.generate [%m, %n] -> tensor<4x20xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> f32 {
    ^bb0(%t: i64):
      %a = pliant.load %x[%i, %t] : tensor<4x8xf32> -> f32
      %b = pliant.load %w[%j, %t] : tensor<20x8xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4x20xf32>
}

// -----

// CHECK-LABEL: @doubles_go_in_strips_of_8
// CHECK: {cycle_bytes = 1536 : i64, packed} : tensor<1x3x8x8xf64> -> f64
func.func @doubles_go_in_strips_of_8(%x: tensor<4x8xf64>) -> tensor<4x20xf64> {
  %m = arith.constant 4 : i64
  %n = arith.constant 20 : i64
  %k = arith.constant 8 : i64
  %w = pliant.weight 0 : tensor<20x8xf64>
  %y = pliant.generate [%m, %n] -> tensor<4x20xf64> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> f64 {
    ^bb0(%t: i64):
      %a = pliant.load %x[%i, %t] : tensor<4x8xf64> -> f64
      %b = pliant.load %w[%j, %t] : tensor<20x8xf64> -> f64
      pliant.yield %a, %b : f64, f64
    }
    pliant.yield %sum : f64
  }
  return %y : tensor<4x20xf64>
}

// -----

// CHECK-LABEL: @an_input_is_left
// CHECK-NOT: packed
// CHECK: return
func.func @an_input_is_left(%x: tensor<4x8xf32>, %w: tensor<20x8xf32>) -> tensor<4x20xf32> {
  %m = arith.constant 4 : i64
  %n = arith.constant 20 : i64
  %k = arith.constant 8 : i64
  %y = pliant.generate [%m, %n] -> tensor<4x20xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> f32 {
    ^bb0(%t: i64):
      %a = pliant.load %x[%i, %t] : tensor<4x8xf32> -> f32
      %b = pliant.load %w[%j, %t] : tensor<20x8xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4x20xf32>
}
