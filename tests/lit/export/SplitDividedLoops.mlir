// RUN: pliant-opt %s --split-divided-loops --simplify | FileCheck %s

// CHECK-LABEL: @repeating_is_a_broadcast
// CHECK: %[[Y:.*]] = pliant.generate {{.*}} -> tensor<4x3xf32>
// CHECK-NEXT: ^bb0(%[[BLOCK:[a-z0-9]+]]: i64,
// CHECK-NEXT: pliant.load %{{.*}}[%[[BLOCK]]]
// CHECK: pliant.reshape %[[Y]]{{.*}} -> tensor<12xf32>
func.func @repeating_is_a_broadcast(%x: tensor<4xf32>) -> tensor<12xf32> {
  %c3 = arith.constant 3 : i64
  %c12 = arith.constant 12 : i64
  %y = pliant.generate [%c12] -> tensor<12xf32> {
  ^bb0(%i: i64):
    %block = pliant.floor_div %i, %c3
    %element = pliant.load %x[%block] : tensor<4xf32> -> f32
    pliant.yield %element : f32
  }
  return %y : tensor<12xf32>
}

// CHECK-LABEL: @short_last_block_stays
// CHECK: pliant.floor_div
func.func @short_last_block_stays(%x: tensor<4xf32>) -> tensor<11xf32> {
  %c3 = arith.constant 3 : i64
  %c11 = arith.constant 11 : i64
  %y = pliant.generate [%c11] -> tensor<11xf32> {
  ^bb0(%i: i64):
    %block = pliant.floor_div %i, %c3
    %element = pliant.load %x[%block] : tensor<4xf32> -> f32
    pliant.yield %element : f32
  }
  return %y : tensor<11xf32>
}
