// The text of each phase parses back to the same program, and the later passes run on it.

// RUN: pliant compile %s --emit core -o %t.core
// RUN: pliant-opt %t.core | diff - %t.core
// RUN: pliant compile %s --target x86-64-v3 --emit fused -o %t.fused
// RUN: pliant-opt %t.fused | diff - %t.fused
// RUN: pliant compile %s --target x86-64-v3 --emit scheduled -o %t.scheduled
// RUN: pliant-opt %t.scheduled | diff - %t.scheduled
// RUN: pliant compile %s --target sm_80 --emit scheduled -o %t.gpu
// RUN: pliant-opt %t.gpu | diff - %t.gpu

// RUN: pliant-opt %t.fused --target=x86-64-v3 --expand-math --schedule --plan-buffers \
// RUN:   | diff - %t.scheduled

// RUN: FileCheck %s --input-file %t.scheduled
// CHECK-DAG: pliant.contract
// CHECK-DAG: pliant.reduce
// CHECK-DAG: pliant.update
// CHECK-DAG: pliant.own
// CHECK-DAG: pliant.release
// CHECK-DAG: pliant.check

func.func @main(%x: tensor<?x2xf32>, %w: tensor<?x3xf32>) -> (tensor<?xf32>, tensor<?x3xf32>) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %product = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
      : (tensor<?x2xf32>, tensor<?x3xf32>) -> tensor<?x3xf32>
  %powers = stablehlo.exponential %product : tensor<?x3xf32>
  %sums = stablehlo.reduce(%powers init: %zero) applies stablehlo.add across dimensions = [1]
      : (tensor<?x3xf32>, tensor<f32>) -> tensor<?xf32>
  %sorted = "stablehlo.sort"(%powers) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %less = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) {dimension = 1 : i64} : (tensor<?x3xf32>) -> tensor<?x3xf32>
  return %sums, %sorted : tensor<?xf32>, tensor<?x3xf32>
}
