// RUN: pliant-opt %s --target=x86-64-v3 --form-kernels --schedule | FileCheck %s

// CHECK-LABEL: @pieces_are_whole_short_rows
// CHECK: #plan.grain<multiple = 100, least_work = 100000, most_work = 50000000,
// CHECK: span = #plan.span<whole_loops = 1>
// CHECK-SAME: work = #plan.work<3>
func.func @pieces_are_whole_short_rows(%x: tensor<100xf32>) -> tensor<100000x100xf32> {
  %c100 = arith.constant 100 : i64
  %c100000 = arith.constant 100000 : i64
  %y = pliant.generate [%c100000, %c100] -> tensor<100000x100xf32> {
  ^bb0(%i: i64, %j: i64):
    %v = pliant.load %x[%j] : tensor<100xf32> -> f32
    %e = arith.negf %v : f32
    pliant.yield %e : f32
  }
  return %y : tensor<100000x100xf32>
}

// -----

// CHECK-LABEL: @pieces_of_a_long_row_are_whole_vectors
// CHECK: #plan.grain<multiple = 64,
// CHECK: span = #plan.span<>
func.func @pieces_of_a_long_row_are_whole_vectors(%x: tensor<100000xf32>) -> tensor<100000xf32> {
  %c100000 = arith.constant 100000 : i64
  %y = pliant.generate [%c100000] -> tensor<100000xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %x[%i] : tensor<100000xf32> -> f32
    %e = arith.negf %v : f32
    pliant.yield %e : f32
  }
  return %y : tensor<100000xf32>
}

// -----

// CHECK-LABEL: @pieces_of_long_sums_are_single_points
// CHECK: #plan.grain<multiple = 1,
// CHECK: pliant.reduce {{.*}} work = #plan.work<4>
func.func @pieces_of_long_sums_are_single_points(%x: tensor<4x100000xf32>) -> tensor<4xf32> {
  %c4 = arith.constant 4 : i64
  %c100000 = arith.constant 100000 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %sum = pliant.reduce [%c100000] from %zero -> f32 {
    ^bb0(%j: i64, %running: f32):
      %t = pliant.load %x[%i, %j] : tensor<4x100000xf32> -> f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4xf32>
}

// -----

// CHECK-LABEL: @look_up_counts_its_miss
// CHECK: work = #plan.work<32>
func.func @look_up_counts_its_miss(%x: tensor<4xf32>, %ids: tensor<4xi64>) -> tensor<4xf32> {
  %c4 = arith.constant 4 : i64
  %y = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %id = pliant.load %ids[%i] : tensor<4xi64> -> i64
    %v = pliant.load %x[%id] : tensor<4xf32> -> f32
    pliant.yield %v : f32
  }
  return %y : tensor<4xf32>
}

// -----

// CHECK-LABEL: @extent_that_the_launch_lacks_is_guessed
// CHECK: pliant.reduce {{.*}} work = #plan.work<256>
func.func @extent_that_the_launch_lacks_is_guessed(%x: tensor<4xf32>) -> tensor<4xf32> {
  %c4 = arith.constant 4 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %sum = pliant.reduce [%i] from %zero -> f32 {
    ^bb0(%j: i64, %running: f32):
      %t = pliant.load %x[%j] : tensor<4xf32> -> f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4xf32>
}

// -----

// CHECK-LABEL: @stages_run_by_blocks_of_rows
// CHECK: #plan.grain<multiple = 1,
// CHECK-SAME: #plan.row_blocks<elements = 4096, fewest_rows = 1>
// CHECK: span = #plan.span<>
// CHECK: span = #plan.span<whole_loops = 1>
func.func @stages_run_by_blocks_of_rows(%x: tensor<4x100xf32>) -> tensor<4x100xf32> {
  %c4 = arith.constant 4 : i64
  %c100 = arith.constant 100 : i64
  %zero = arith.constant 0.0 : f32
  %sums = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %sum = pliant.reduce [%c100] from %zero -> f32 {
    ^bb0(%j: i64, %running: f32):
      %t = pliant.load %x[%i, %j] : tensor<4x100xf32> -> f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  %y = pliant.generate [%c4, %c100] -> tensor<4x100xf32> {
  ^bb0(%i: i64, %j: i64):
    %v = pliant.load %x[%i, %j] : tensor<4x100xf32> -> f32
    %sum = pliant.load %sums[%i] : tensor<4xf32> -> f32
    %e = arith.divf %v, %sum : f32
    pliant.yield %e : f32
  }
  return %y : tensor<4x100xf32>
}

// -----

// CHECK-LABEL: @long_row_polls_on_its_way
// CHECK: span = #plan.span<poll_every = 65536>
func.func @long_row_polls_on_its_way(%x: tensor<4x100000xf32>) -> tensor<4x100000xf32> {
  %c4 = arith.constant 4 : i64
  %c100000 = arith.constant 100000 : i64
  %zero = arith.constant 0.0 : f32
  %sums = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %sum = pliant.reduce [%c100000] from %zero -> f32 {
    ^bb0(%j: i64, %running: f32):
      %t = pliant.load %x[%i, %j] : tensor<4x100000xf32> -> f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  %y = pliant.generate [%c4, %c100000] -> tensor<4x100000xf32> {
  ^bb0(%i: i64, %j: i64):
    %v = pliant.load %x[%i, %j] : tensor<4x100000xf32> -> f32
    %sum = pliant.load %sums[%i] : tensor<4xf32> -> f32
    %e = arith.divf %v, %sum : f32
    pliant.yield %e : f32
  }
  return %y : tensor<4x100000xf32>
}

// -----

// CHECK-LABEL: @contraction_takes_higher_blocks
// CHECK: #plan.row_blocks<elements = 65536, fewest_rows = 24>
func.func @contraction_takes_higher_blocks(%q: tensor<2x4x8xf32>, %k: tensor<2x8x4xf32>)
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

// CHECK-LABEL: @lone_contraction_sweeps_its_epilogue_along_the_columns
// CHECK-NOT: #plan.grain
// CHECK: pliant.generate {{.*}} #plan.sweep<inner = [1],
func.func @lone_contraction_sweeps_its_epilogue_along_the_columns(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>)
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
  return %p : tensor<4x4xf32>
}
