// RUN: pliant-opt %s --form-kernels | FileCheck %s

// CHECK-LABEL: @stages_of_one_row_share_a_kernel
// CHECK: pliant.launch @kernel_0
// CHECK-NEXT: return
// CHECK: func.func private @kernel_0
// CHECK-COUNT-2: rows [0]
func.func @stages_of_one_row_share_a_kernel(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %n = arith.constant 4 : i64
  %zero = arith.constant 0.0 : f32
  %sums = pliant.generate [%n] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %sum = pliant.reduce [%n] from %zero -> f32 {
    ^bb0(%j: i64, %running: f32):
      %v = pliant.load %x[%i, %j] : tensor<4x4xf32> -> f32
      %next = arith.addf %running, %v : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  %y = pliant.generate [%n, %n] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %v = pliant.load %x[%i, %j] : tensor<4x4xf32> -> f32
    %sum = pliant.load %sums[%i] : tensor<4xf32> -> f32
    %share = arith.divf %v, %sum : f32
    pliant.yield %share : f32
  }
  return %y : tensor<4x4xf32>
}
