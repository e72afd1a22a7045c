// RUN: pliant-opt %s --fuse-producers | FileCheck %s

// CHECK-LABEL: @one_to_one_fuses
// CHECK: math.exp
// CHECK-NEXT: arith.negf
func.func @one_to_one_fuses(%x: tensor<4xf32>) -> tensor<4xf32> {
  %n = arith.constant 4 : i64
  %p = pliant.generate [%n] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %x[%i] : tensor<4xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  %y = pliant.generate [%n] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %p[%i] : tensor<4xf32> -> f32
    %e = arith.negf %v : f32
    pliant.yield %e : f32
  }
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @broadcast_stays_stored
// CHECK: math.exp
// CHECK: pliant.generate
// CHECK: arith.negf
func.func @broadcast_stays_stored(%x: tensor<4xf32>) -> tensor<4x4xf32> {
  %n = arith.constant 4 : i64
  %p = pliant.generate [%n] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %x[%i] : tensor<4xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  %y = pliant.generate [%n, %n] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %v = pliant.load %p[%j] : tensor<4xf32> -> f32
    %e = arith.negf %v : f32
    pliant.yield %e : f32
  }
  return %y : tensor<4x4xf32>
}
