// RUN: pliant-opt %s --inline-views | FileCheck %s

// CHECK-LABEL: @transpose_is_read_through
// CHECK: pliant.generate
// CHECK-NEXT: ^bb0(%[[I:.*]]: i64, %[[J:.*]]: i64)
// CHECK-NEXT: pliant.load %arg0[%[[J]], %[[I]]]
// CHECK-NOT: pliant.generate
func.func @transpose_is_read_through(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %n = arith.constant 4 : i64
  %t = pliant.generate [%n, %n] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %v = pliant.load %x[%j, %i] : tensor<4x4xf32> -> f32
    pliant.yield %v : f32
  }
  %y = pliant.generate [%n, %n] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %v = pliant.load %t[%i, %j] : tensor<4x4xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @copy_in_order_is_a_reshape
// CHECK: pliant.reshape %arg0
// CHECK-NOT: pliant.generate
func.func @copy_in_order_is_a_reshape(%x: tensor<16xf32>) -> tensor<4x4xf32> {
  %n = arith.constant 4 : i64
  %y = pliant.generate [%n, %n] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %row = arith.muli %i, %n overflow<nsw> : i64
    %at = arith.addi %row, %j overflow<nsw> : i64
    %v = pliant.load %x[%at] : tensor<16xf32> -> f32
    pliant.yield %v : f32
  }
  return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @arithmetic_is_no_view
// CHECK: arith.negf
// CHECK: pliant.generate
// CHECK: math.exp
func.func @arithmetic_is_no_view(%x: tensor<4xf32>) -> tensor<4xf32> {
  %c4 = arith.constant 4 : i64
  %p = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %x[%i] : tensor<4xf32> -> f32
    %e = arith.negf %v : f32
    pliant.yield %e : f32
  }
  %y = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %p[%i] : tensor<4xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @guard_passes_to_the_source
// CHECK: pliant.load %arg0[%{{.*}}] if %arg1
func.func @guard_passes_to_the_source(%x: tensor<4xf32>, %inside: i1) -> tensor<4xf32> {
  %c4 = arith.constant 4 : i64
  %zero = arith.constant 0.0 : f32
  %p = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %x[%i] : tensor<4xf32> -> f32
    pliant.yield %v : f32
  }
  %y = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %p[%i] if %inside : tensor<4xf32> -> f32
    %e = arith.select %inside, %v, %zero : f32
    %f = math.exp %e : f32
    pliant.yield %f : f32
  }
  return %y : tensor<4xf32>
}
