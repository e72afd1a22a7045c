// RUN: pliant-opt %s --target=x86-64-v3 --inline-decodings | FileCheck %s

// CHECK-LABEL: @the_reader_decodes
// CHECK: pliant.generate
// CHECK: pliant.load %arg0{{.*}} -> i8
// CHECK: math.exp
// CHECK-NOT: pliant.generate
func.func @the_reader_decodes(%q: tensor<8xi8>, %s: tensor<f32>) -> tensor<8xf32> {
  %n = arith.constant 8 : i64
  %w = pliant.generate [%n] -> tensor<8xf32> {
  ^bb0(%i: i64):
    %code = pliant.load %q[%i] : tensor<8xi8> -> i8
    %scale = pliant.load %s[] : tensor<f32> -> f32
    %steps = arith.sitofp %code : i8 to f32
    %v = arith.mulf %steps, %scale : f32
    pliant.yield %v : f32
  }
  %y = pliant.generate [%n] -> tensor<8xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %w[%i] : tensor<8xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  return %y : tensor<8xf32>
}

// -----

// CHECK-LABEL: @a_scale_for_each_code_is_no_decoding
// CHECK: arith.mulf
// CHECK: pliant.generate
// CHECK-NOT: arith.mulf
func.func @a_scale_for_each_code_is_no_decoding(%q: tensor<8xi8>, %s: tensor<8xf32>) -> tensor<8xf32> {
  %n = arith.constant 8 : i64
  %w = pliant.generate [%n] -> tensor<8xf32> {
  ^bb0(%i: i64):
    %code = pliant.load %q[%i] : tensor<8xi8> -> i8
    %scale = pliant.load %s[%i] : tensor<8xf32> -> f32
    %steps = arith.sitofp %code : i8 to f32
    %v = arith.mulf %steps, %scale : f32
    pliant.yield %v : f32
  }
  %y = pliant.generate [%n] -> tensor<8xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %w[%i] : tensor<8xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  return %y : tensor<8xf32>
}

// -----

// The weight's zeros fit a nibble. Its 64 terms become 8 words for each column of 2 strips.
// CHECK-LABEL: @a_table_of_nibbles_is_packed
// CHECK: %[[WORDS:.*]] = pliant.generate {{.*}} -> tensor<2x8x16xi32>
// CHECK: pliant.generate {{.*}} -> tensor<3x64xf32>
// CHECK: pliant.load %[[WORDS]]
func.func @a_table_of_nibbles_is_packed(%rows: tensor<3xi64>) -> tensor<3x64xf32> {
  %m = arith.constant 3 : i64
  %n = arith.constant 20 : i64
  %k = arith.constant 64 : i64
  %q = pliant.weight 0 : tensor<20x64xi8>
  %s = pliant.weight 1 : tensor<20xf32>
  %table = pliant.generate [%n, %k] -> tensor<20x64xf32> {
  ^bb0(%i: i64, %j: i64):
    %code = pliant.load %q[%i, %j] : tensor<20x64xi8> -> i8
    %scale = pliant.load %s[%i] : tensor<20xf32> -> f32
    %steps = arith.sitofp %code : i8 to f32
    %v = arith.mulf %steps, %scale : f32
    pliant.yield %v : f32
  }
  %y = pliant.generate [%m, %k] -> tensor<3x64xf32> {
  ^bb0(%i: i64, %j: i64):
    %row = pliant.load %rows[%i] : tensor<3xi64> -> i64
    %v = pliant.load %table[%row, %j] : tensor<20x64xf32> -> f32
    pliant.yield %v : f32
  }
  return %y : tensor<3x64xf32>
}
