// RUN: pliant-opt %s --expand-math | FileCheck %s

// CHECK-LABEL: @exp_of_f32_is_a_polynomial
// CHECK-NOT: math.exp
// CHECK: math.fma
// CHECK-NOT: math.exp
// CHECK: return
func.func @exp_of_f32_is_a_polynomial(%x: f32) -> f32 {
  %y = math.exp %x : f32
  return %y : f32
}

// CHECK-LABEL: @f64_stays_a_call
// CHECK-NEXT: math.exp
func.func @f64_stays_a_call(%x: f64) -> f64 {
  %y = math.exp %x : f64
  return %y : f64
}

// CHECK-LABEL: @rarer_function_stays_a_call
// CHECK-NEXT: math.atan
func.func @rarer_function_stays_a_call(%x: f32) -> f32 {
  %y = math.atan %x : f32
  return %y : f32
}
