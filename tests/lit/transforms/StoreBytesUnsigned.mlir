// RUN: pliant-opt %s --store-bytes-unsigned --simplify | FileCheck %s

// CHECK-LABEL: @the_producer_flips_and_other_readers_flip_back
// CHECK: arith.fptosi
// CHECK-NEXT: arith.addi %{{.*}}, %c-128_i8
// CHECK: pliant.contract
// CHECK-NOT: arith.addi
// CHECK: pliant.yield
// CHECK: pliant.load
// CHECK-NEXT: arith.addi %{{.*}}, %c-128_i8
// CHECK-NEXT: arith.extsi
func.func @the_producer_flips_and_other_readers_flip_back(%x: tensor<8x8xf32>, %w: tensor<8x8xi8>)
    -> tensor<8x8xi32> {
  %c8 = arith.constant 8 : i64
  %sign = arith.constant -128 : i8
  %q = pliant.generate [%c8, %c8] -> tensor<8x8xi8> {
  ^bb0(%i: i64, %j: i64):
    %v = pliant.load %x[%i, %j] : tensor<8x8xf32> -> f32
    %code = arith.fptosi %v : f32 to i8
    pliant.yield %code : i8
  }
  %y = pliant.generate [%c8, %c8] -> tensor<8x8xi32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%c8] rows(%i) columns(%j) unsigned_a -> i32 {
    ^bb0(%k: i64):
      %code = pliant.load %q[%i, %k] : tensor<8x8xi8> -> i8
      %a = arith.addi %code, %sign : i8
      %b = pliant.load %w[%k, %j] : tensor<8x8xi8> -> i8
      pliant.yield %a, %b : i8, i8
    }
    %code = pliant.load %q[%i, %j] : tensor<8x8xi8> -> i8
    %wide = arith.extsi %code : i8 to i32
    %total = arith.addi %sum, %wide : i32
    pliant.yield %total : i32
  }
  return %y : tensor<8x8xi32>
}
