// RUN: pliant-opt %s --fold-constants --simplify | FileCheck %s

// CHECK-LABEL: @formula_of_weights_becomes_a_weight
// CHECK-NEXT: pliant.weight 1
// CHECK-NEXT: return
func.func @formula_of_weights_becomes_a_weight() -> tensor<4xf32> {
  %c4 = arith.constant 4 : i64
  %w = pliant.weight 0 : tensor<4xf32>
  %y = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %w[%i] : tensor<4xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @formula_of_an_input_stays
// CHECK: pliant.generate
func.func @formula_of_an_input_stays(%x: tensor<4xf32>) -> tensor<4xf32> {
  %c4 = arith.constant 4 : i64
  %y = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %x[%i] : tensor<4xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @far_larger_result_stays
// CHECK: pliant.generate
func.func @far_larger_result_stays() -> tensor<1000000x4xf32> {
  %c4 = arith.constant 4 : i64
  %c1000000 = arith.constant 1000000 : i64
  %w = pliant.weight 0 : tensor<4xf32>
  %y = pliant.generate [%c1000000, %c4] -> tensor<1000000x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %v = pliant.load %w[%j] : tensor<4xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  return %y : tensor<1000000x4xf32>
}

// CHECK-LABEL: @formula_that_can_fail_stays
// CHECK: pliant.check
func.func @formula_that_can_fail_stays() -> tensor<4xf32> {
  %c4 = arith.constant 4 : i64
  %zero = arith.constant 0.0 : f32
  %w = pliant.weight 0 : tensor<4xf32>
  %y = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %w[%i] : tensor<4xf32> -> f32
    %ok = arith.cmpf ogt, %v, %zero : f32
    pliant.check %ok, "not positive"
    pliant.yield %v : f32
  }
  return %y : tensor<4xf32>
}
