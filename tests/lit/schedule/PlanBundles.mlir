// RUN: pliant-opt %s --target=x86-64-v3 --form-kernels --schedule | FileCheck %s

// CHECK-LABEL: @transpose_goes_by_squares
// CHECK: bundle = #plan.bundle<transposed [0] by 8>
// CHECK-SAME: #plan.sweep<inner = [1],
// CHECK: pliant.load {{.*}} {transposed}
func.func @transpose_goes_by_squares(%x: tensor<100x50xf32>) -> tensor<50x100xf32> {
  %c50 = arith.constant 50 : i64
  %c100 = arith.constant 100 : i64
  %y = pliant.generate [%c50, %c100] -> tensor<50x100xf32> {
  ^bb0(%i: i64, %j: i64):
    %v = pliant.load %x[%j, %i] : tensor<100x50xf32> -> f32
    pliant.yield %v : f32
  }
  return %y : tensor<50x100xf32>
}

// -----

// CHECK-LABEL: @short_last_axis_is_interleaved
// CHECK: bundle = #plan.bundle<interleaved [1] by 3>
// CHECK-SAME: #plan.sweep<inner = [0],
func.func @short_last_axis_is_interleaved(%x: tensor<3x100xf32>) -> tensor<100x3xf32> {
  %c3 = arith.constant 3 : i64
  %c100 = arith.constant 100 : i64
  %y = pliant.generate [%c100, %c3] -> tensor<100x3xf32> {
  ^bb0(%i: i64, %j: i64):
    %v = pliant.load %x[%j, %i] : tensor<3x100xf32> -> f32
    pliant.yield %v : f32
  }
  return %y : tensor<100x3xf32>
}

// -----

// CHECK-LABEL: @neighbouring_windows_are_jammed
// CHECK: bundle = #plan.bundle<jammed [0] by 4>
// CHECK: fold = #plan.fold<unrolled = [0]>
func.func @neighbouring_windows_are_jammed(%x: tensor<116x64xf32>) -> tensor<100x64xf32> {
  %c17 = arith.constant 17 : i64
  %c64 = arith.constant 64 : i64
  %c100 = arith.constant 100 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c100, %c64] -> tensor<100x64xf32> {
  ^bb0(%i: i64, %c: i64):
    %sum = pliant.reduce [%c17] from %zero -> f32 {
    ^bb0(%k: i64, %sofar: f32):
      %at = arith.addi %i, %k overflow<nsw> : i64
      %term = pliant.load %x[%at, %c] : tensor<116x64xf32> -> f32
      %next = arith.addf %sofar, %term : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<100x64xf32>
}
