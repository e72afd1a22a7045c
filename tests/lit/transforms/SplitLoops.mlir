// RUN: pliant-opt %s --split-loops --simplify | FileCheck %s

// CHECK-LABEL: @the_quotient_becomes_an_index
// CHECK: %[[Y:.*]] = pliant.generate {{.*}} -> tensor<3x32xf32>
// CHECK: ^bb0(%[[BLOCK:.*]]: i64, %{{.*}}: i64):
// CHECK-NOT: floor_div
// CHECK: pliant.load %arg1[%[[BLOCK]]]
// CHECK: pliant.reshape %[[Y]]{{.*}} -> tensor<96xf32>
func.func @the_quotient_becomes_an_index(%x: tensor<96xf32>, %s: tensor<3xf32>) -> tensor<96xf32> {
  %c32 = arith.constant 32 : i64
  %c96 = arith.constant 96 : i64
  %y = pliant.generate [%c96] -> tensor<96xf32> {
  ^bb0(%j: i64):
    %block = pliant.floor_div %j, %c32
    %value = pliant.load %x[%j] : tensor<96xf32> -> f32
    %scale = pliant.load %s[%block] : tensor<3xf32> -> f32
    %scaled = arith.divf %value, %scale : f32
    pliant.yield %scaled : f32
  }
  return %y : tensor<96xf32>
}

// CHECK-LABEL: @a_short_last_block_stays
// CHECK: pliant.generate {{.*}} -> tensor<90xf32>
func.func @a_short_last_block_stays(%s: tensor<3xf32>) -> tensor<90xf32> {
  %c32 = arith.constant 32 : i64
  %c90 = arith.constant 90 : i64
  %y = pliant.generate [%c90] -> tensor<90xf32> {
  ^bb0(%j: i64):
    %block = pliant.floor_div %j, %c32
    %scale = pliant.load %s[%block] : tensor<3xf32> -> f32
    pliant.yield %scale : f32
  }
  return %y : tensor<90xf32>
}

// CHECK-LABEL: @a_small_divisor_makes_a_short_axis
// CHECK: pliant.generate {{.*}} -> tensor<48x2xf32>
func.func @a_small_divisor_makes_a_short_axis(%s: tensor<48xf32>) -> tensor<96xf32> {
  %c2 = arith.constant 2 : i64
  %c96 = arith.constant 96 : i64
  %y = pliant.generate [%c96] -> tensor<96xf32> {
  ^bb0(%j: i64):
    %block = pliant.floor_div %j, %c2
    %scale = pliant.load %s[%block] : tensor<48xf32> -> f32
    pliant.yield %scale : f32
  }
  return %y : tensor<96xf32>
}
