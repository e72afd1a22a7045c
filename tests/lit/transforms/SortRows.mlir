// RUN: pliant-opt %s --sort-rows | FileCheck %s

// CHECK-LABEL: @equal_picks_share_a_sort
// CHECK: pliant.update
// CHECK-NOT: pliant.update
// CHECK-NOT: mixed
// CHECK: return
func.func @equal_picks_share_a_sort(%x: tensor<6x8xf32>, %w: tensor<3x8x16xf32>,
    %v: tensor<3x8x16xf32>, %e: tensor<6xi64>) -> (tensor<6x16xf32>, tensor<6x16xf32>) {
  %c6 = arith.constant 6 : i64
  %c8 = arith.constant 8 : i64
  %c16 = arith.constant 16 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c6, %c16] -> tensor<6x16xf32> {
  ^bb0(%i: i64, %j: i64):
    %number = pliant.load %e[%i] : tensor<6xi64> -> i64
    %pick = pliant.bind %number in 0 to 2 {mixed, pick = 3 : i64}
    %sum = pliant.reduce [%c8] from %zero -> f32 {
    ^bb0(%k: i64, %running: f32):
      %a = pliant.load %x[%i, %k] : tensor<6x8xf32> -> f32
      %b = pliant.load %w[%pick, %k, %j] : tensor<3x8x16xf32> -> f32
      %product = arith.mulf %a, %b : f32
      %next = arith.addf %running, %product : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  %z = pliant.generate [%c6, %c16] -> tensor<6x16xf32> {
  ^bb0(%i: i64, %j: i64):
    %number = pliant.load %e[%i] : tensor<6xi64> -> i64
    %pick = pliant.bind %number in 0 to 2 {mixed, pick = 3 : i64}
    %sum = pliant.reduce [%c8] from %zero -> f32 {
    ^bb0(%k: i64, %running: f32):
      %a = pliant.load %x[%i, %k] : tensor<6x8xf32> -> f32
      %b = pliant.load %v[%pick, %k, %j] : tensor<3x8x16xf32> -> f32
      %product = arith.mulf %a, %b : f32
      %next = arith.addf %running, %product : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y, %z : tensor<6x16xf32>, tensor<6x16xf32>
}

// CHECK-LABEL: @picks_in_order_stay
// CHECK-NOT: pliant.update
func.func @picks_in_order_stay(%x: tensor<6x8xf32>, %w: tensor<3x8x16xf32>,
                               %e: tensor<6xi64>) -> tensor<6x16xf32> {
  %c6 = arith.constant 6 : i64
  %c8 = arith.constant 8 : i64
  %c16 = arith.constant 16 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c6, %c16] -> tensor<6x16xf32> {
  ^bb0(%i: i64, %j: i64):
    %number = pliant.load %e[%i] : tensor<6xi64> -> i64
    %pick = pliant.bind %number in 0 to 2 {pick = 3 : i64}
    %sum = pliant.reduce [%c8] from %zero -> f32 {
    ^bb0(%k: i64, %running: f32):
      %a = pliant.load %x[%i, %k] : tensor<6x8xf32> -> f32
      %b = pliant.load %w[%pick, %k, %j] : tensor<3x8x16xf32> -> f32
      %product = arith.mulf %a, %b : f32
      %next = arith.addf %running, %product : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<6x16xf32>
}
