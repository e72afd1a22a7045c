// RUN: pliant-opt %s --target=x86-64-v3 --sum-codes | FileCheck %s --check-prefixes=CHECK,X86
// RUN: pliant-opt %s --target=aarch64 --sum-codes | FileCheck %s --check-prefixes=CHECK,ARM
// RUN: pliant-opt %s --target=sm_80 --sum-codes | FileCheck %s --check-prefix=GPU \
// RUN:   --implicit-check-not="pliant.contract {{.*}} -> i32"

// AArch64 takes 128 from each byte of A, and makes up for it with the sums of B's columns.
// CHECK-LABEL: @bytes_get_the_signs_of_the_instruction
// X86-NOT: pliant.reduce
// X86: pliant.contract {{.*}}unsigned
// ARM: pliant.generate {{.*}} -> tensor<20xi32>
// ARM-NOT: unsigned
// CHECK: pliant.yield %{{.*}}, %{{.*}} : i8, i8
// GPU: pliant.reduce
func.func @bytes_get_the_signs_of_the_instruction(%x: tensor<4x64xi8>, %w: tensor<64x20xi8>) -> tensor<4x20xi32> {
  %m = arith.constant 4 : i64
  %n = arith.constant 20 : i64
  %k = arith.constant 64 : i64
  %y = pliant.generate [%m, %n] -> tensor<4x20xi32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> i32 {
    ^bb0(%t: i64):
      %p = pliant.load %x[%i, %t] : tensor<4x64xi8> -> i8
      %q = pliant.load %w[%t, %j] : tensor<64x20xi8> -> i8
      %a = arith.extui %p : i8 to i32
      %b = arith.extsi %q : i8 to i32
      pliant.yield %a, %b : i32, i32
    }
    pliant.yield %sum : i32
  }
  return %y : tensor<4x20xi32>
}

// -----

// CHECK-LABEL: @a_shared_scale_leaves_the_sum
// CHECK: pliant.contract {{.*}} -> i32
// CHECK: pliant.yield %{{.*}}, %{{.*}} : i8, i8
// CHECK: pliant.load %arg2
// CHECK: arith.mulf
func.func @a_shared_scale_leaves_the_sum(%x: tensor<4x64xi8>, %w: tensor<64x20xi8>, %s: tensor<20xf32>) -> tensor<4x20xf32> {
  %m = arith.constant 4 : i64
  %n = arith.constant 20 : i64
  %k = arith.constant 64 : i64
  %y = pliant.generate [%m, %n] -> tensor<4x20xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> f32 {
    ^bb0(%t: i64):
      %p = pliant.load %x[%i, %t] : tensor<4x64xi8> -> i8
      %q = pliant.load %w[%t, %j] : tensor<64x20xi8> -> i8
      %scale = pliant.load %s[%j] : tensor<20xf32> -> f32
      %a = arith.uitofp %p : i8 to f32
      %steps = arith.sitofp %q : i8 to f32
      %b = arith.mulf %steps, %scale : f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4x20xf32>
}

// -----

// CHECK-LABEL: @a_scale_for_each_term_stays
// CHECK: pliant.contract {{.*}} -> f32
func.func @a_scale_for_each_term_stays(%x: tensor<4x64xi8>, %w: tensor<64x20xi8>, %s: tensor<64xf32>) -> tensor<4x20xf32> {
  %m = arith.constant 4 : i64
  %n = arith.constant 20 : i64
  %k = arith.constant 64 : i64
  %y = pliant.generate [%m, %n] -> tensor<4x20xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> f32 {
    ^bb0(%t: i64):
      %p = pliant.load %x[%i, %t] : tensor<4x64xi8> -> i8
      %q = pliant.load %w[%t, %j] : tensor<64x20xi8> -> i8
      %scale = pliant.load %s[%t] : tensor<64xf32> -> f32
      %a = arith.uitofp %p : i8 to f32
      %steps = arith.sitofp %q : i8 to f32
      %b = arith.mulf %steps, %scale : f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4x20xf32>
}

// -----

// CHECK-LABEL: @a_sum_too_long_for_i32_stays
// CHECK: pliant.contract {{.*}} -> f32
func.func @a_sum_too_long_for_i32_stays(%x: tensor<4x70000xi8>, %w: tensor<70000x20xi8>, %s: tensor<20xf32>) -> tensor<4x20xf32> {
  %m = arith.constant 4 : i64
  %n = arith.constant 20 : i64
  %k = arith.constant 70000 : i64
  %y = pliant.generate [%m, %n] -> tensor<4x20xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> f32 {
    ^bb0(%t: i64):
      %p = pliant.load %x[%i, %t] : tensor<4x70000xi8> -> i8
      %q = pliant.load %w[%t, %j] : tensor<70000x20xi8> -> i8
      %scale = pliant.load %s[%j] : tensor<20xf32> -> f32
      %a = arith.uitofp %p : i8 to f32
      %steps = arith.sitofp %q : i8 to f32
      %b = arith.mulf %steps, %scale : f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4x20xf32>
}

// -----

// CHECK-LABEL: @wider_integers_are_no_contraction
// CHECK-NOT: pliant.contract
// CHECK: pliant.reduce
func.func @wider_integers_are_no_contraction(%x: tensor<4x64xi32>, %w: tensor<64x20xi32>) -> tensor<4x20xi32> {
  %m = arith.constant 4 : i64
  %n = arith.constant 20 : i64
  %k = arith.constant 64 : i64
  %y = pliant.generate [%m, %n] -> tensor<4x20xi32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> i32 {
    ^bb0(%t: i64):
      %p = pliant.load %x[%i, %t] : tensor<4x64xi32> -> i32
      %q = pliant.load %w[%t, %j] : tensor<64x20xi32> -> i32
      pliant.yield %p, %q : i32, i32
    }
    pliant.yield %sum : i32
  }
  return %y : tensor<4x20xi32>
}
