// RUN: pliant-opt %s --simplify | FileCheck %s

// CHECK-LABEL: @hoisting_stops_below_a_check
// CHECK-NEXT: pliant.check
// CHECK-NEXT: arith.muli
// CHECK-NEXT: pliant.generate
func.func @hoisting_stops_below_a_check(%n: i64, %valid: i1) -> tensor<?xi64> {
  pliant.check %valid, "invalid"
  %y = pliant.generate [%n] -> tensor<?xi64> {
  ^bb0(%i: i64):
    %square = arith.muli %n, %n : i64
    pliant.yield %square : i64
  }
  return %y : tensor<?xi64>
}

// CHECK-LABEL: @equal_formulas_are_merged
// CHECK: %[[P:.*]] = pliant.generate
// CHECK: pliant.generate
// CHECK: %[[V:.*]] = pliant.load %[[P]]
// CHECK-NEXT: arith.addf %[[V]], %[[V]]
func.func @equal_formulas_are_merged(%x: tensor<4xf32>) -> tensor<4xf32> {
  %c4 = arith.constant 4 : i64
  %p = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %x[%i] : tensor<4xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  %q = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %x[%i] : tensor<4xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  %y = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %a = pliant.load %p[%i] : tensor<4xf32> -> f32
    %b = pliant.load %q[%i] : tensor<4xf32> -> f32
    %s = arith.addf %a, %b : f32
    pliant.yield %s : f32
  }
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @sum_starts_from_zero
// CHECK: %[[ZERO:.*]] = arith.constant -0.0
// CHECK: %[[SUM:.*]] = pliant.reduce {{.*}} from %[[ZERO]]
// CHECK: arith.addf %[[SUM]], %arg1
func.func @sum_starts_from_zero(%x: tensor<4xf32>, %bias: f32) -> tensor<f32> {
  %c4 = arith.constant 4 : i64
  %y = pliant.generate [] -> tensor<f32> {
    %sum = pliant.reduce [%c4] from %bias -> f32 {
    ^bb0(%k: i64, %running: f32):
      %t = pliant.load %x[%k] : tensor<4xf32> -> f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<f32>
}

// CHECK-LABEL: @sum_that_is_looked_at_keeps_its_start
// CHECK: pliant.reduce {{.*}} from %arg1
func.func @sum_that_is_looked_at_keeps_its_start(%x: tensor<4xf32>, %bias: f32) -> tensor<f32> {
  %c4 = arith.constant 4 : i64
  %y = pliant.generate [] -> tensor<f32> {
    %sum = pliant.reduce [%c4] from %bias -> f32 {
    ^bb0(%k: i64, %running: f32):
      %t = pliant.load %x[%k] : tensor<4xf32> -> f32
      %next = arith.addf %running, %t : f32
      %ok = arith.cmpf ord, %next, %next : f32
      pliant.check %ok, "NaN"
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<f32>
}

// CHECK-LABEL: @factor_that_became_a_weight_goes_right
// CHECK: ^bb0(%[[I:.*]]: i64, %[[J:.*]]: i64)
// CHECK-NEXT: rows(%[[J]]) columns(%[[I]])
func.func @factor_that_became_a_weight_goes_right(%x: tensor<8x4xf32>) -> tensor<4x4xf32> {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %w = pliant.weight 0 : tensor<4x8xf32>
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%c8] rows(%i) columns(%j) -> f32 {
    ^bb0(%k: i64):
      %a = pliant.load %w[%i, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %x[%k, %j] : tensor<8x4xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4x4xf32>
}
