// RUN: pliant-opt %s --merge-scales --simplify | FileCheck %s

// CHECK-LABEL: @scale_bias_and_divisor_become_one_step
// CHECK-COUNT-2: arith.divf
// CHECK: arith.sitofp
// CHECK-NOT: arith.divf
// CHECK: math.fma
// CHECK-NOT: arith.divf
// CHECK: return
func.func @scale_bias_and_divisor_become_one_step(%sums: tensor<8x4xi32>) -> tensor<8x4xf32> {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %next = arith.constant 0.3 : f32
  %scales = pliant.weight 0 : tensor<4xf32>
  %biases = pliant.weight 1 : tensor<4xf32>
  %y = pliant.generate [%c8, %c4] -> tensor<8x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %exact = pliant.load %sums[%i, %j] : tensor<8x4xi32> -> i32
    %sum = arith.sitofp %exact : i32 to f32
    %scale = pliant.load %scales[%j] : tensor<4xf32> -> f32
    %bias = pliant.load %biases[%j] : tensor<4xf32> -> f32
    %scaled = arith.mulf %sum, %scale fastmath<reassoc> : f32
    %shifted = arith.addf %scaled, %bias : f32
    %steps = arith.divf %shifted, %next : f32
    pliant.yield %steps : f32
  }
  return %y : tensor<8x4xf32>
}

// CHECK-LABEL: @the_models_own_product_keeps_its_rounding
// CHECK: arith.mulf
// CHECK-NEXT: arith.divf
func.func @the_models_own_product_keeps_its_rounding(%x: tensor<4xf32>) -> tensor<4xf32> {
  %c4 = arith.constant 4 : i64
  %scale = arith.constant 0.7 : f32
  %next = arith.constant 0.3 : f32
  %y = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %x[%i] : tensor<4xf32> -> f32
    %scaled = arith.mulf %v, %scale : f32
    %steps = arith.divf %scaled, %next : f32
    pliant.yield %steps : f32
  }
  return %y : tensor<4xf32>
}
