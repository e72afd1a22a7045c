// RUN: pliant-opt %s --target=sm_80 --order-weights | FileCheck %s
// RUN: pliant-opt %s --target=x86-64-v3 --order-weights | FileCheck %s --check-prefix=CPU
// CPU-NOT: -> tensor<20x3x8xf16>

// CHECK-LABEL: @filters_follow_the_terms
// CHECK: %[[COPY:.*]] = pliant.generate {{.*}} -> tensor<20x3x8xf16>
// CHECK-NEXT: ^bb0(%[[O:.*]]: i64, %[[TAP:.*]]: i64, %[[C:.*]]: i64):
// CHECK-NEXT: pliant.load %{{.*}}[%[[O]], %[[C]], %[[TAP]]]
// CHECK: pliant.contract
// CHECK: pliant.load %[[COPY]][
func.func @filters_follow_the_terms(%x: tensor<50x3x8xf16>) -> tensor<50x20xf16> {
  %c3 = arith.constant 3 : i64
  %c8 = arith.constant 8 : i64
  %c20 = arith.constant 20 : i64
  %c50 = arith.constant 50 : i64
  %w = pliant.weight 0 : tensor<20x8x3xf16>
  %y = pliant.generate [%c50, %c20] -> tensor<50x20xf16> {
  ^bb0(%i: i64, %o: i64):
    %sum = pliant.contract [%c3, %c8] rows(%i) columns(%o) -> f32 {
    ^bb0(%tap: i64, %c: i64):
      %a = pliant.load %x[%i, %tap, %c] : tensor<50x3x8xf16> -> f32
      %b = pliant.load %w[%o, %c, %tap] : tensor<20x8x3xf16> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<50x20xf16>
}

// -----

// CHECK-LABEL: @strided_weight_stays
// CHECK: pliant.generate
// CHECK-NOT: pliant.generate
func.func @strided_weight_stays(%x: tensor<50x3x8xf16>) -> tensor<50x20xf16> {
  %c3 = arith.constant 3 : i64
  %c8 = arith.constant 8 : i64
  %c20 = arith.constant 20 : i64
  %c50 = arith.constant 50 : i64
  %w = pliant.weight 0 : tensor<3x8x20xf16>
  %y = pliant.generate [%c50, %c20] -> tensor<50x20xf16> {
  ^bb0(%i: i64, %o: i64):
    %sum = pliant.contract [%c3, %c8] rows(%i) columns(%o) -> f32 {
    ^bb0(%tap: i64, %c: i64):
      %a = pliant.load %x[%i, %tap, %c] : tensor<50x3x8xf16> -> f32
      %b = pliant.load %w[%tap, %c, %o] : tensor<3x8x20xf16> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<50x20xf16>
}
