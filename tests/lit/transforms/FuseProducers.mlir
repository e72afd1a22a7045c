// RUN: pliant-opt %s --fuse-producers | FileCheck %s

// CHECK-LABEL: @one_to_one_fuses
// CHECK: math.exp
// CHECK-NEXT: arith.negf
func.func @one_to_one_fuses(%x: tensor<4xf32>) -> tensor<4xf32> {
  %n = arith.constant 4 : i64
  %p = pliant.generate [%n] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %x[%i] : tensor<4xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  %y = pliant.generate [%n] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %p[%i] : tensor<4xf32> -> f32
    %e = arith.negf %v : f32
    pliant.yield %e : f32
  }
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @broadcast_stays_stored
// CHECK: math.exp
// CHECK: pliant.generate
// CHECK: arith.negf
func.func @broadcast_stays_stored(%x: tensor<4xf32>) -> tensor<4x4xf32> {
  %n = arith.constant 4 : i64
  %p = pliant.generate [%n] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %x[%i] : tensor<4xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  %y = pliant.generate [%n, %n] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %v = pliant.load %p[%j] : tensor<4xf32> -> f32
    %e = arith.negf %v : f32
    pliant.yield %e : f32
  }
  return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @reader_becomes_the_epilogue
// CHECK: pliant.generate
// CHECK: %[[SUM:.*]] = pliant.contract
// CHECK-NOT: pliant.generate
// CHECK: math.exp %[[SUM]]
func.func @reader_becomes_the_epilogue(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>)
    -> tensor<4x4xf32> {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %p = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%c8] rows(%i) columns(%j) -> f32 {
    ^bb0(%k: i64):
      %a = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %w[%k, %j] : tensor<8x4xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %v = pliant.load %p[%i, %j] : tensor<4x4xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @split_column_becomes_two_columns
// CHECK: ^bb0(%[[I:.*]]: i64, %[[H:.*]]: i64, %[[D:.*]]: i64)
// CHECK: rows(%[[I]]) columns(%[[H]], %[[D]])
func.func @split_column_becomes_two_columns(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>)
    -> tensor<4x2x2xf32> {
  %c2 = arith.constant 2 : i64
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %p = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%c8] rows(%i) columns(%j) -> f32 {
    ^bb0(%k: i64):
      %a = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %w[%k, %j] : tensor<8x4xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  %y = pliant.generate [%c4, %c2, %c2] -> tensor<4x2x2xf32> {
  ^bb0(%i: i64, %h: i64, %d: i64):
    %first = arith.muli %h, %c2 overflow<nsw> : i64
    %j = arith.addi %first, %d overflow<nsw> : i64
    %v = pliant.load %p[%i, %j] : tensor<4x4xf32> -> f32
    pliant.yield %v : f32
  }
  return %y : tensor<4x2x2xf32>
}

// CHECK-LABEL: @transposed_result_swaps_the_factors
// CHECK: %[[X:.*]] = pliant.load %arg0
// CHECK-NEXT: %[[W:.*]] = pliant.load %arg1
// CHECK-NEXT: pliant.yield %[[W]], %[[X]]
func.func @transposed_result_swaps_the_factors(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>)
    -> tensor<4x4xf32> {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %p = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%c8] rows(%i) columns(%j) -> f32 {
    ^bb0(%k: i64):
      %a = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %w[%k, %j] : tensor<8x4xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %v = pliant.load %p[%j, %i] : tensor<4x4xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @diagonal_of_a_product_is_a_plain_sum
// CHECK-NOT: pliant.contract
// CHECK: pliant.reduce
// CHECK: arith.mulf
// CHECK-NEXT: arith.addf
func.func @diagonal_of_a_product_is_a_plain_sum(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>)
    -> tensor<4xf32> {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %p = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%c8] rows(%i) columns(%j) -> f32 {
    ^bb0(%k: i64):
      %a = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %w[%k, %j] : tensor<8x4xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  %y = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %p[%i, %i] : tensor<4x4xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @left_factor_is_computed_for_the_tiles
// CHECK-NOT: math.exp
// CHECK: pliant.contract
// CHECK: math.exp
func.func @left_factor_is_computed_for_the_tiles(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>)
    -> tensor<4x4xf32> {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %p = pliant.generate [%c4, %c8] -> tensor<4x8xf32> {
  ^bb0(%i: i64, %k: i64):
    %v = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%c8] rows(%i) columns(%j) -> f32 {
    ^bb0(%k: i64):
      %a = pliant.load %p[%i, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %w[%k, %j] : tensor<8x4xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @right_factor_stays_stored
// CHECK: math.exp
// CHECK: pliant.generate
// CHECK: pliant.contract
func.func @right_factor_stays_stored(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>) -> tensor<4x4xf32> {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %p = pliant.generate [%c8, %c4] -> tensor<8x4xf32> {
  ^bb0(%k: i64, %j: i64):
    %v = pliant.load %w[%k, %j] : tensor<8x4xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%c8] rows(%i) columns(%j) -> f32 {
    ^bb0(%k: i64):
      %a = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %p[%k, %j] : tensor<8x4xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @two_sums_stay_apart
// CHECK: pliant.contract
// CHECK: pliant.generate
// CHECK: pliant.reduce
func.func @two_sums_stay_apart(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>) -> tensor<4xf32> {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %zero = arith.constant 0.0 : f32
  %p = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%c8] rows(%i) columns(%j) -> f32 {
    ^bb0(%k: i64):
      %a = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %w[%k, %j] : tensor<8x4xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  %y = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %sum = pliant.reduce [%c4] from %zero -> f32 {
    ^bb0(%j: i64, %running: f32):
      %t = pliant.load %p[%i, %j] : tensor<4x4xf32> -> f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @appended_rows_are_computed_as_they_are_written
// CHECK-NOT: pliant.generate
// CHECK: pliant.update
// CHECK: math.exp
// CHECK: pliant.write
func.func @appended_rows_are_computed_as_they_are_written(%past: tensor<4xf32>, %x: tensor<4xf32>)
    -> tensor<?xf32> {
  %n = arith.constant 4 : i64
  %needed = arith.constant 8 : i64
  %new = pliant.generate [%n] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %e = pliant.load %x[%i] : tensor<4xf32> -> f32
    %y = math.exp %e : f32
    pliant.yield %y : f32
  }
  %store, %capacity = pliant.reserve %past along 0 from %n to %needed keeping %n
      : tensor<4xf32> -> tensor<?xf32>
  %sized = pliant.reshape %store[%capacity] : tensor<?xf32> -> tensor<?xf32>
  %present = pliant.update [%n] %sized -> tensor<?xf32> {
  ^bb0(%i: i64, %out: tensor<?xf32>):
    %e = pliant.load %new[%i] : tensor<4xf32> -> f32
    %at = arith.addi %n, %i overflow<nsw> : i64
    pliant.write %e, %out[%at] : f32, tensor<?xf32>
    pliant.yield
  }
  return %present : tensor<?xf32>
}
