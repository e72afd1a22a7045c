// RUN: pliant-opt %s --widen-scatter-sums --simplify | FileCheck %s

// CHECK-LABEL: @sums_of_bf16_go_through_f64
// CHECK: pliant.update {{.*}} -> tensor<4xbf16>, tensor<4xf64>
// CHECK: pliant.write {{.*}} : f64
// CHECK: arith.addf {{.*}} : f64
// CHECK: pliant.write {{.*}} : f64
// CHECK: pliant.write {{.*}} : f32, tensor<4xbf16>
func.func @sums_of_bf16_go_through_f64(%x: tensor<4xbf16>, %term: f32) -> tensor<4xbf16> {
  %c0 = arith.constant 0 : i64
  %c4 = arith.constant 4 : i64
  %own = pliant.own %x[%c4] : tensor<4xbf16> -> tensor<4xbf16>
  %y = pliant.update [] %own -> tensor<4xbf16> {
  ^bb0(%buffer: tensor<4xbf16>):
    %old = pliant.read %buffer[%c0] : tensor<4xbf16> -> f32
    %new = arith.addf %old, %term : f32
    pliant.write %new, %buffer[%c0] : f32, tensor<4xbf16>
    pliant.yield
  }
  return %y : tensor<4xbf16>
}

// CHECK-LABEL: @sums_of_f32_stay
// CHECK-NOT: tensor<4xf64>
func.func @sums_of_f32_stay(%x: tensor<4xf32>, %term: f32) -> tensor<4xf32> {
  %c0 = arith.constant 0 : i64
  %c4 = arith.constant 4 : i64
  %own = pliant.own %x[%c4] : tensor<4xf32> -> tensor<4xf32>
  %y = pliant.update [] %own -> tensor<4xf32> {
  ^bb0(%buffer: tensor<4xf32>):
    %old = pliant.read %buffer[%c0] : tensor<4xf32> -> f32
    %new = arith.addf %old, %term : f32
    pliant.write %new, %buffer[%c0] : f32, tensor<4xf32>
    pliant.yield
  }
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @maxima_stay
// CHECK-NOT: tensor<4xf64>
func.func @maxima_stay(%x: tensor<4xbf16>, %term: f32) -> tensor<4xbf16> {
  %c0 = arith.constant 0 : i64
  %c4 = arith.constant 4 : i64
  %own = pliant.own %x[%c4] : tensor<4xbf16> -> tensor<4xbf16>
  %y = pliant.update [] %own -> tensor<4xbf16> {
  ^bb0(%buffer: tensor<4xbf16>):
    %old = pliant.read %buffer[%c0] : tensor<4xbf16> -> f32
    %new = arith.maximumf %old, %term : f32
    pliant.write %new, %buffer[%c0] : f32, tensor<4xbf16>
    pliant.yield
  }
  return %y : tensor<4xbf16>
}
