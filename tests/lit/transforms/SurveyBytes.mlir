// DEFINE: %{survey} = pliant-opt %s --pack-codes --simplify --fold-constants --survey-bytes
// RUN: %{survey} --target=x86-64-v3 | FileCheck %s
// RUN: %{survey} --target=x86-64-v3-vnni | FileCheck %s --check-prefix=PLAIN
// RUN: %{survey} --target=aarch64 | FileCheck %s --check-prefix=PLAIN
// PLAIN: {packed} : tensor<2x16x16xi32>

// The 512 words are followed by a line, which holds the 4 surveys.
// CHECK-LABEL: @a_weight_is_followed_by_its_surveys
// CHECK: {packed, surveyed} : tensor<1x528xi32>
func.func @a_weight_is_followed_by_its_surveys(%x: tensor<4x64xi8>) -> tensor<4x20xi32> {
  %m = arith.constant 4 : i64
  %n = arith.constant 20 : i64
  %k = arith.constant 64 : i64
  %w = pliant.weight 0 : tensor<64x20xi8>
  %y = pliant.generate [%m, %n] -> tensor<4x20xi32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> i32 {
    ^bb0(%t: i64):
      %p = pliant.load %x[%i, %t] : tensor<4x64xi8> -> i8
      %q = pliant.load %w[%t, %j] : tensor<64x20xi8> -> i8
      pliant.yield %p, %q : i8, i8
    }
    pliant.yield %sum : i32
  }
  return %y : tensor<4x20xi32>
}

// -----

// CHECK-LABEL: @a_variable_has_none
// CHECK: {packed} : tensor<2x16x16xi32>
func.func @a_variable_has_none(%x: tensor<4x64xi8>, %w: tensor<64x20xi8>) -> tensor<4x20xi32> {
  %m = arith.constant 4 : i64
  %n = arith.constant 20 : i64
  %k = arith.constant 64 : i64
  %y = pliant.generate [%m, %n] -> tensor<4x20xi32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> i32 {
    ^bb0(%t: i64):
      %p = pliant.load %x[%i, %t] : tensor<4x64xi8> -> i8
      %q = pliant.load %w[%t, %j] : tensor<64x20xi8> -> i8
      pliant.yield %p, %q : i8, i8
    }
    pliant.yield %sum : i32
  }
  return %y : tensor<4x20xi32>
}
