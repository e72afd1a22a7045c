// RUN: pliant-opt %s --form-kernels | FileCheck %s

// CHECK-LABEL: @stages_of_one_row_share_a_kernel
// CHECK: pliant.launch @kernel_0
// CHECK-NEXT: return
// CHECK: func.func private @kernel_0
// CHECK-COUNT-2: rows [0]
func.func @stages_of_one_row_share_a_kernel(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %n = arith.constant 4 : i64
  %zero = arith.constant 0.0 : f32
  %sums = pliant.generate [%n] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %sum = pliant.reduce [%n] from %zero -> f32 {
    ^bb0(%j: i64, %running: f32):
      %v = pliant.load %x[%i, %j] : tensor<4x4xf32> -> f32
      %next = arith.addf %running, %v : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  %y = pliant.generate [%n, %n] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %v = pliant.load %x[%i, %j] : tensor<4x4xf32> -> f32
    %sum = pliant.load %sums[%i] : tensor<4xf32> -> f32
    %share = arith.divf %v, %sum : f32
    pliant.yield %share : f32
  }
  return %y : tensor<4x4xf32>
}

// -----

// CHECK-LABEL: @reader_of_all_rows_gets_its_own_kernel
// CHECK-COUNT-2: pliant.launch
func.func @reader_of_all_rows_gets_its_own_kernel(%x: tensor<4x4xf32>) -> tensor<4xf32> {
  %c4 = arith.constant 4 : i64
  %zero = arith.constant 0.0 : f32
  %sums = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %sum = pliant.reduce [%c4] from %zero -> f32 {
    ^bb0(%j: i64, %running: f32):
      %t = pliant.load %x[%i, %j] : tensor<4x4xf32> -> f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  %y = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %sum = pliant.reduce [%c4] from %zero -> f32 {
    ^bb0(%j: i64, %running: f32):
      %t = pliant.load %sums[%j] : tensor<4xf32> -> f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4xf32>
}

// -----

// CHECK-LABEL: @equal_stages_share_their_code
// CHECK-COUNT-2: pliant.launch @kernel_0
// CHECK-NOT: @kernel_1
func.func @equal_stages_share_their_code(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %c0 = arith.constant 0 : i64
  %c4 = arith.constant 4 : i64
  %p = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %v = pliant.load %x[%c0, %j] : tensor<4x4xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %v = pliant.load %p[%c0, %j] : tensor<4x4xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  return %y : tensor<4x4xf32>
}

// -----

// CHECK-LABEL: @batched_contraction_joins_its_reader
// CHECK: pliant.launch
// CHECK-NEXT: return
// CHECK-COUNT-2: rows [0, 1]
func.func @batched_contraction_joins_its_reader(%q: tensor<2x4x8xf32>, %k: tensor<2x8x4xf32>)
    -> tensor<2x4xf32> {
  %c2 = arith.constant 2 : i64
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %zero = arith.constant 0.0 : f32
  %p = pliant.generate [%c2, %c4, %c4] -> tensor<2x4x4xf32> {
  ^bb0(%h: i64, %i: i64, %j: i64):
    %sum = pliant.contract [%c8] batch(%h) rows(%i) columns(%j) -> f32 {
    ^bb0(%d: i64):
      %a = pliant.load %q[%h, %i, %d] : tensor<2x4x8xf32> -> f32
      %b = pliant.load %k[%h, %d, %j] : tensor<2x8x4xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  %y = pliant.generate [%c2, %c4] -> tensor<2x4xf32> {
  ^bb0(%h: i64, %i: i64):
    %sum = pliant.reduce [%c4] from %zero -> f32 {
    ^bb0(%j: i64, %running: f32):
      %t = pliant.load %p[%h, %i, %j] : tensor<2x4x4xf32> -> f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<2x4xf32>
}

// -----

// CHECK-LABEL: @contraction_without_a_batch_stays_alone
// CHECK-COUNT-2: pliant.launch
func.func @contraction_without_a_batch_stays_alone(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>)
    -> tensor<4xf32> {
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
  %sums = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %sum = pliant.reduce [%c4] from %zero -> f32 {
    ^bb0(%j: i64, %running: f32):
      %t = pliant.load %p[%i, %j] : tensor<4x4xf32> -> f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %sums : tensor<4xf32>
}
