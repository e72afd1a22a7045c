// RUN: pliant-opt %s --absorb-permutations --simplify --fuse-elementwise | FileCheck %s

// CHECK-LABEL: @transpose_and_two_steps_are_one_formula
// CHECK: pliant.generate
// CHECK-NEXT: ^bb0(%[[I:[a-z0-9]+]]: i64, %[[J:[a-z0-9]+]]: i64)
// CHECK-NEXT: pliant.load %arg0[%[[J]], %[[I]]]
// CHECK-NEXT: math.exp
// CHECK-NEXT: arith.negf
// CHECK-NOT: pliant.generate
func.func @transpose_and_two_steps_are_one_formula(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %c4 = arith.constant 4 : i64
  %t = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %element = pliant.load %x[%j, %i] : tensor<4x4xf32> -> f32
    pliant.yield %element : f32
  }
  %e = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %element = pliant.load %t[%i, %j] : tensor<4x4xf32> -> f32
    %power = math.exp %element : f32
    pliant.yield %power : f32
  }
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %element = pliant.load %e[%i, %j] : tensor<4x4xf32> -> f32
    %negated = arith.negf %element : f32
    pliant.yield %negated : f32
  }
  return %y : tensor<4x4xf32>
}
