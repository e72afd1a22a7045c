// RUN: pliant-opt %s --round-for-decisions | FileCheck %s

// CHECK-LABEL: @compared_value_is_rounded
// CHECK: %[[SQUARE:.*]] = arith.mulf
// CHECK-NEXT: %[[NARROW:.*]] = arith.truncf %[[SQUARE]] : f32 to f16
// CHECK-NEXT: arith.extf %[[NARROW]]
func.func @compared_value_is_rounded(%x: tensor<4xf16>, %limit: f32) -> tensor<4xi1> {
  %n = arith.constant 4 : i64
  %p = pliant.generate [%n] -> tensor<4xf16> {
  ^bb0(%i: i64):
    %v = pliant.load %x[%i] : tensor<4xf16> -> f32
    %s = arith.mulf %v, %v : f32
    pliant.yield %s : f32
  }
  %y = pliant.generate [%n] -> tensor<4xi1> {
  ^bb0(%i: i64):
    %v = pliant.load %p[%i] : tensor<4xf16> -> f32
    %c = arith.cmpf olt, %v, %limit : f32
    pliant.yield %c : i1
  }
  return %y : tensor<4xi1>
}

// CHECK-LABEL: @clamped_value_is_not
// CHECK-NOT: arith.truncf
func.func @clamped_value_is_not(%x: tensor<4xf16>, %limit: f32) -> tensor<4xf16> {
  %n = arith.constant 4 : i64
  %p = pliant.generate [%n] -> tensor<4xf16> {
  ^bb0(%i: i64):
    %v = pliant.load %x[%i] : tensor<4xf16> -> f32
    %s = arith.mulf %v, %v : f32
    pliant.yield %s : f32
  }
  %y = pliant.generate [%n] -> tensor<4xf16> {
  ^bb0(%i: i64):
    %v = pliant.load %p[%i] : tensor<4xf16> -> f32
    %c = arith.cmpf olt, %v, %limit : f32
    %r = arith.select %c, %limit, %v : f32
    pliant.yield %r : f32
  }
  return %y : tensor<4xf16>
}
