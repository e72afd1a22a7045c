// RUN: pliant-opt %s --pad-windows --simplify | FileCheck %s

// CHECK-LABEL: @large_window_loses_its_guard
// CHECK: %[[PADDED:.*]] = pliant.generate {{.*}} -> tensor<116xf32>
// CHECK: pliant.load %arg0[%{{.*}}] if
// CHECK: pliant.reduce
// CHECK: pliant.load %[[PADDED]][%{{[0-9]*}}] :
func.func @large_window_loses_its_guard(%x: tensor<100xf32>) -> tensor<100xf32> {
  %c0 = arith.constant 0 : i64
  %c8 = arith.constant 8 : i64
  %c17 = arith.constant 17 : i64
  %c100 = arith.constant 100 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c100] -> tensor<100xf32> {
  ^bb0(%i: i64):
    %sum = pliant.reduce [%c17] from %zero -> f32 {
    ^bb0(%k: i64, %sofar: f32):
      %far = arith.addi %i, %k overflow<nsw> : i64
      %at = arith.subi %far, %c8 overflow<nsw> : i64
      %above = arith.cmpi sge, %at, %c0 : i64
      %below = arith.cmpi slt, %at, %c100 : i64
      %inside = arith.andi %above, %below : i1
      %read = pliant.load %x[%at] if %inside : tensor<100xf32> -> f32
      %term = arith.select %inside, %read, %zero : f32
      %next = arith.addf %sofar, %term : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<100xf32>
}

// The elements from 90 on are in the tensor, and must not count.
// CHECK-LABEL: @padding_within_the_tensor_stays
// CHECK: pliant.reduce
// CHECK: pliant.load %arg0[%{{.*}}] if
func.func @padding_within_the_tensor_stays(%x: tensor<100xf32>) -> tensor<90xf32> {
  %c17 = arith.constant 17 : i64
  %c90 = arith.constant 90 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c90] -> tensor<90xf32> {
  ^bb0(%i: i64):
    %sum = pliant.reduce [%c17] from %zero -> f32 {
    ^bb0(%k: i64, %sofar: f32):
      %at = arith.addi %i, %k overflow<nsw> : i64
      %inside = arith.cmpi slt, %at, %c90 : i64
      %read = pliant.load %x[%at] if %inside : tensor<100xf32> -> f32
      %term = arith.select %inside, %read, %zero : f32
      %next = arith.addf %sofar, %term : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<90xf32>
}
