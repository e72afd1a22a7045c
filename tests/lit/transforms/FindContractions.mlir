// RUN: pliant-opt %s --find-contractions | FileCheck %s

// CHECK-LABEL: @matrix_product
// CHECK: ^bb0(%[[I:.*]]: i64, %[[J:.*]]: i64)
// CHECK-NEXT: %[[SUM:.*]] = pliant.contract [%{{.*}}] rows(%[[I]]) columns(%[[J]])
// CHECK: %[[A:.*]] = pliant.load %arg0
// CHECK-NEXT: %[[B:.*]] = pliant.load %arg1
// CHECK-NEXT: pliant.yield %[[A]], %[[B]]
// CHECK: math.tanh %[[SUM]]
func.func @matrix_product(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>) -> tensor<4x4xf32> {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.reduce [%c8] from %zero -> f32 {
    ^bb0(%k: i64, %running: f32):
      %a = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %w[%k, %j] : tensor<8x4xf32> -> f32
      %t = arith.mulf %a, %b : f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    %e = math.tanh %sum : f32
    pliant.yield %e : f32
  }
  return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @axis_of_both_factors_is_the_batch
// CHECK: ^bb0(%[[H:.*]]: i64, %[[I:.*]]: i64, %[[J:.*]]: i64)
// CHECK-NEXT: batch(%[[H]]) rows(%[[I]]) columns(%[[J]])
func.func @axis_of_both_factors_is_the_batch(%x: tensor<4x4x8xf32>, %w: tensor<4x8x4xf32>)
    -> tensor<4x4x4xf32> {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c4, %c4, %c4] -> tensor<4x4x4xf32> {
  ^bb0(%h: i64, %i: i64, %j: i64):
    %sum = pliant.reduce [%c8] from %zero -> f32 {
    ^bb0(%k: i64, %running: f32):
      %a = pliant.load %x[%h, %i, %k] : tensor<4x4x8xf32> -> f32
      %b = pliant.load %w[%h, %k, %j] : tensor<4x8x4xf32> -> f32
      %t = arith.mulf %a, %b : f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4x4x4xf32>
}

// CHECK-LABEL: @weight_is_the_right_factor
// CHECK: %[[W:.*]] = pliant.weight
// CHECK: ^bb0(%[[I:.*]]: i64, %[[J:.*]]: i64)
// CHECK-NEXT: rows(%[[J]]) columns(%[[I]])
// CHECK: %[[B:.*]] = pliant.load %[[W]]
// CHECK: pliant.yield %{{.*}}, %[[B]]
func.func @weight_is_the_right_factor(%x: tensor<8x4xf32>) -> tensor<4x4xf32> {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %zero = arith.constant 0.0 : f32
  %w = pliant.weight 0 : tensor<4x8xf32>
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.reduce [%c8] from %zero -> f32 {
    ^bb0(%k: i64, %running: f32):
      %a = pliant.load %w[%i, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %x[%k, %j] : tensor<8x4xf32> -> f32
      %t = arith.mulf %a, %b : f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @matrix_by_long_vector_has_no_rows
// CHECK: pliant.contract [%{{[a-z0-9_]*}}] columns(
func.func @matrix_by_long_vector_has_no_rows(%x: tensor<4x128xf32>, %v: tensor<128xf32>)
    -> tensor<4xf32> {
  %c4 = arith.constant 4 : i64
  %c128 = arith.constant 128 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %sum = pliant.reduce [%c128] from %zero -> f32 {
    ^bb0(%k: i64, %running: f32):
      %a = pliant.load %x[%i, %k] : tensor<4x128xf32> -> f32
      %b = pliant.load %v[%k] : tensor<128xf32> -> f32
      %t = arith.mulf %a, %b : f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @matrix_by_short_vector_stays_a_sum
// CHECK-NOT: pliant.contract
// CHECK: pliant.reduce
func.func @matrix_by_short_vector_stays_a_sum(%x: tensor<4x127xf32>, %v: tensor<127xf32>)
    -> tensor<4xf32> {
  %c4 = arith.constant 4 : i64
  %c127 = arith.constant 127 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %sum = pliant.reduce [%c127] from %zero -> f32 {
    ^bb0(%k: i64, %running: f32):
      %a = pliant.load %x[%i, %k] : tensor<4x127xf32> -> f32
      %b = pliant.load %v[%k] : tensor<127xf32> -> f32
      %t = arith.mulf %a, %b : f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @dot_products_stay_sums
// CHECK-NOT: pliant.contract
// CHECK: pliant.reduce
func.func @dot_products_stay_sums(%x: tensor<4x128xf32>, %v: tensor<4x128xf32>) -> tensor<4xf32> {
  %c4 = arith.constant 4 : i64
  %c128 = arith.constant 128 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %sum = pliant.reduce [%c128] from %zero -> f32 {
    ^bb0(%k: i64, %running: f32):
      %a = pliant.load %x[%i, %k] : tensor<4x128xf32> -> f32
      %b = pliant.load %v[%i, %k] : tensor<4x128xf32> -> f32
      %t = arith.mulf %a, %b : f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @factor_without_terms_stays_a_sum
// CHECK-NOT: pliant.contract
// CHECK: pliant.reduce
func.func @factor_without_terms_stays_a_sum(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>)
    -> tensor<4x4xf32> {
  %c0 = arith.constant 0 : i64
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.reduce [%c8] from %zero -> f32 {
    ^bb0(%k: i64, %running: f32):
      %a = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %w[%c0, %j] : tensor<8x4xf32> -> f32
      %t = arith.mulf %a, %b : f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @triangular_sum_stays_a_sum
// CHECK-NOT: pliant.contract
// CHECK: pliant.reduce
func.func @triangular_sum_stays_a_sum(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>) -> tensor<4x4xf32> {
  %c4 = arith.constant 4 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.reduce [%i] from %zero -> f32 {
    ^bb0(%k: i64, %running: f32):
      %a = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %w[%k, %j] : tensor<8x4xf32> -> f32
      %t = arith.mulf %a, %b : f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @sum_that_can_fail_stays_a_sum
// CHECK-NOT: pliant.contract
// CHECK: pliant.reduce
func.func @sum_that_can_fail_stays_a_sum(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>, %ok: i1)
    -> tensor<4x4xf32> {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.reduce [%c8] from %zero -> f32 {
    ^bb0(%k: i64, %running: f32):
      pliant.check %ok, "bad"
      %a = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %w[%k, %j] : tensor<8x4xf32> -> f32
      %t = arith.mulf %a, %b : f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @axis_behind_a_pick_is_a_row
// CHECK: ^bb0(%[[I:.*]]: i64, %[[J:.*]]: i64):
// CHECK: pliant.contract [%{{.*}}] rows(%[[I]]) columns(%[[J]])
func.func @axis_behind_a_pick_is_a_row(%x: tensor<6x8xf32>, %w: tensor<3x8x16xf32>,
                                       %e: tensor<6xi64>) -> tensor<6x16xf32> {
  %c6 = arith.constant 6 : i64
  %c8 = arith.constant 8 : i64
  %c16 = arith.constant 16 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c6, %c16] -> tensor<6x16xf32> {
  ^bb0(%i: i64, %j: i64):
    %number = pliant.load %e[%i] : tensor<6xi64> -> i64
    %pick = pliant.bind %number in 0 to 2 {pick = 3 : i64}
    %sum = pliant.reduce [%c8] from %zero -> f32 {
    ^bb0(%k: i64, %running: f32):
      %a = pliant.load %x[%i, %k] : tensor<6x8xf32> -> f32
      %b = pliant.load %w[%pick, %k, %j] : tensor<3x8x16xf32> -> f32
      %product = arith.mulf %a, %b : f32
      %next = arith.addf %running, %product : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<6x16xf32>
}
