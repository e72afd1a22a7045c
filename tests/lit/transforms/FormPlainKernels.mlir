// RUN: pliant-opt %s --form-plain-kernels | FileCheck %s

// CHECK-LABEL: @even_a_view_is_a_kernel
// CHECK-COUNT-2: pliant.launch
// CHECK-NEXT: return
func.func @even_a_view_is_a_kernel(%x: tensor<4xf32>) -> tensor<4xf32> {
  %c4 = arith.constant 4 : i64
  %view = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %x[%i] : tensor<4xf32> -> f32
    pliant.yield %v : f32
  }
  %y = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %view[%i] : tensor<4xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  return %y : tensor<4xf32>
}
