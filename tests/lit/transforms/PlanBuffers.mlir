// RUN: pliant-opt %s --plan-buffers | FileCheck %s

// CHECK-LABEL: @released_after_last_use
// CHECK: %[[A:.*]] = pliant.launch
// CHECK-NEXT: pliant.launch @kernel(%[[A]])
// CHECK-NEXT: pliant.release %[[A]]
// CHECK-NEXT: return
func.func @released_after_last_use(%x: tensor<f32>) -> tensor<f32> {
  %a = pliant.launch @kernel(%x) [] : (tensor<f32>) -> tensor<f32>
  %b = pliant.launch @kernel(%a) [] : (tensor<f32>) -> tensor<f32>
  return %b : tensor<f32>
}

// CHECK-LABEL: @returned_twice_is_retained_once
// CHECK: %[[A:.*]] = pliant.launch
// CHECK-NEXT: pliant.retain %[[A]]
// CHECK-NEXT: return
func.func @returned_twice_is_retained_once(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  %a = pliant.launch @kernel(%x) [] : (tensor<f32>) -> tensor<f32>
  return %a, %a : tensor<f32>, tensor<f32>
}
