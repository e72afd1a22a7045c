// RUN: pliant-opt %s --split-folds --simplify | FileCheck %s

// CHECK-LABEL: @columns_go_by_blocks_of_rows
// CHECK: %[[PARTIAL:.*]] = pliant.generate {{.*}} -> tensor<32x50xf32>
// CHECK: pliant.generate {{.*}} -> tensor<50xf32>
// CHECK: pliant.load %[[PARTIAL]]
func.func @columns_go_by_blocks_of_rows(%x: tensor<1000x50xf32>) -> tensor<50xf32> {
  %points = arith.constant 50 : i64
  %terms = arith.constant 1000 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%points] -> tensor<50xf32> {
  ^bb0(%i: i64):
    %sum = pliant.reduce [%terms] from %zero -> f32 {
    ^bb0(%k: i64, %sofar: f32):
      %term = pliant.load %x[%k, %i] : tensor<1000x50xf32> -> f32
      %next = arith.addf %sofar, %term : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<50xf32>
}

// CHECK-LABEL: @few_long_rows_are_cut_for_threads
// CHECK: pliant.generate {{.*}} -> tensor<2x13xf32>
func.func @few_long_rows_are_cut_for_threads(%x: tensor<2x100000xf32>) -> tensor<2xf32> {
  %points = arith.constant 2 : i64
  %terms = arith.constant 100000 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%points] -> tensor<2xf32> {
  ^bb0(%i: i64):
    %sum = pliant.reduce [%terms] from %zero -> f32 {
    ^bb0(%k: i64, %sofar: f32):
      %term = pliant.load %x[%i, %k] : tensor<2x100000xf32> -> f32
      %next = arith.addf %sofar, %term : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<2xf32>
}

// CHECK-LABEL: @many_rows_stay_whole
// CHECK: pliant.generate
// CHECK-NOT: pliant.generate
func.func @many_rows_stay_whole(%x: tensor<50x100000xf32>) -> tensor<50xf32> {
  %points = arith.constant 50 : i64
  %terms = arith.constant 100000 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%points] -> tensor<50xf32> {
  ^bb0(%i: i64):
    %sum = pliant.reduce [%terms] from %zero -> f32 {
    ^bb0(%k: i64, %sofar: f32):
      %term = pliant.load %x[%i, %k] : tensor<50x100000xf32> -> f32
      %next = arith.addf %sofar, %term : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<50xf32>
}
