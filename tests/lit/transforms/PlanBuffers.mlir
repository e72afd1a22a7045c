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

// CHECK-LABEL: @last_use_in_a_branch_goes_to_its_arms
// CHECK: %[[A:.*]] = pliant.launch
// CHECK-NEXT: scf.if
// CHECK-NEXT: pliant.own %[[A]]
// CHECK-NEXT: scf.yield
// CHECK-NEXT: else
// CHECK-NEXT: pliant.release %[[A]]
func.func @last_use_in_a_branch_goes_to_its_arms(%x: tensor<f32>, %c: i1) -> tensor<f32> {
  %a = pliant.launch @kernel(%x) [] : (tensor<f32>) -> tensor<f32>
  %b = scf.if %c -> tensor<f32> {
    %own = pliant.own %a[] : tensor<f32> -> tensor<f32>
    scf.yield %own : tensor<f32>
  } else {
    scf.yield %x : tensor<f32>
  }
  return %b : tensor<f32>
}

func.func private @kernel(%x: tensor<f32>) -> tensor<f32> {
  %y = pliant.generate [] -> tensor<f32> {
    %v = pliant.load %x[] : tensor<f32> -> f32
    pliant.yield %v : f32
  }
  return %y : tensor<f32>
}

// CHECK-LABEL: @state_is_taken_over_and_an_input_is_not
// CHECK-NEXT: pliant.own %arg0
// CHECK-NEXT: pliant.retain %arg1
// CHECK-NEXT: pliant.own %arg1
func.func @state_is_taken_over_and_an_input_is_not(%state: tensor<f32> {pliant.state},
                                                   %x: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  %a = pliant.own %state[] : tensor<f32> -> tensor<f32>
  %b = pliant.own %x[] : tensor<f32> -> tensor<f32>
  return %a, %b : tensor<f32>, tensor<f32>
}
