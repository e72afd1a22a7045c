// RUN: pliant-opt %s --target=x86-64-v3 --schedule | FileCheck %s
// RUN: pliant-opt %s --target=x86-64-v4 --schedule | FileCheck %s --check-prefix=WIDE
// The plans parse back.
// RUN: pliant-opt %s --target=x86-64-v3 --schedule > %t && pliant-opt %t | FileCheck %s

//===----------------------------------------------------------------------===//
// The kernel, A and the epilogue
//===----------------------------------------------------------------------===//

// CHECK-LABEL: @ready_operands_stay_where_they_are
// CHECK: kernel = "Fma_F32_F32_F32", a = in_place, epilogue = none
// CHECK-SAME: variants = [<tile = outer, b = in_place, rows = 72, depth = 384, run = 512,
// CHECK-SAME: prefetch = next_panel
// CHECK-SAME: grain = <alone_below = 160000,
// WIDE-LABEL: @ready_operands_stay_where_they_are
// WIDE: variants = [<tile = outer, b = in_place, rows = 144, depth = 384,
// WIDE-SAME: grain = <alone_below = 320000,
func.func private @ready_operands_stay_where_they_are(
    %x: tensor<64x64xf32>, %w: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %m = arith.constant 64 : i64
  %n = arith.constant 64 : i64
  %k = arith.constant 64 : i64
  %y = pliant.generate [%m, %n] -> tensor<64x64xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> f32 {
    ^bb0(%t: i64):
      %a = pliant.load %x[%i, %t] : tensor<64x64xf32> -> f32
      %b = pliant.load %w[%t, %j] : tensor<64x64xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<64x64xf32>
}

// CHECK-LABEL: @doubles_have_their_own_kernel
// CHECK: kernel = "Fma_F64_F64_F64"
// CHECK-SAME: depth = 192,
func.func private @doubles_have_their_own_kernel(
    %x: tensor<64x64xf64>, %w: tensor<64x64xf64>) -> tensor<64x64xf64> {
  %m = arith.constant 64 : i64
  %n = arith.constant 64 : i64
  %k = arith.constant 64 : i64
  %y = pliant.generate [%m, %n] -> tensor<64x64xf64> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> f64 {
    ^bb0(%t: i64):
      %a = pliant.load %x[%i, %t] : tensor<64x64xf64> -> f64
      %b = pliant.load %w[%t, %j] : tensor<64x64xf64> -> f64
      pliant.yield %a, %b : f64, f64
    }
    pliant.yield %sum : f64
  }
  return %y : tensor<64x64xf64>
}

// CHECK-LABEL: @narrow_factors_are_widened
// CHECK: kernel = "Fma_BF16_BF16_F32", a = copied, epilogue = separate
// CHECK-SAME: widen_above_rows = 12
func.func private @narrow_factors_are_widened(
    %x: tensor<64x64xbf16>, %w: tensor<64x64xbf16>) -> tensor<64x64xbf16> {
  %m = arith.constant 64 : i64
  %n = arith.constant 64 : i64
  %k = arith.constant 64 : i64
  %y = pliant.generate [%m, %n] -> tensor<64x64xbf16> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> f32 {
    ^bb0(%t: i64):
      %a = pliant.load %x[%i, %t] : tensor<64x64xbf16> -> f32
      %b = pliant.load %w[%t, %j] : tensor<64x64xbf16> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<64x64xbf16>
}

// CHECK-LABEL: @a_pair_without_a_row_computes_a
// CHECK: kernel = "Fma_F32_BF16_F32", a = computed
// CHECK-SAME: compute_a = <sweep
func.func private @a_pair_without_a_row_computes_a(
    %x: tensor<64x64xf16>, %w: tensor<64x64xbf16>) -> tensor<64x64xf32> {
  %m = arith.constant 64 : i64
  %n = arith.constant 64 : i64
  %k = arith.constant 64 : i64
  %y = pliant.generate [%m, %n] -> tensor<64x64xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> f32 {
    ^bb0(%t: i64):
      %a = pliant.load %x[%i, %t] : tensor<64x64xf16> -> f32
      %b = pliant.load %w[%t, %j] : tensor<64x64xbf16> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<64x64xf32>
}

// CHECK-LABEL: @a_transposed_a_is_copied
// CHECK: a = copied, epilogue = in_place
func.func private @a_transposed_a_is_copied(
    %x: tensor<64x64xf32>, %w: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %m = arith.constant 64 : i64
  %n = arith.constant 64 : i64
  %k = arith.constant 64 : i64
  %y = pliant.generate [%m, %n] -> tensor<64x64xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> f32 {
    ^bb0(%t: i64):
      %a = pliant.load %x[%t, %i] : tensor<64x64xf32> -> f32
      %b = pliant.load %w[%t, %j] : tensor<64x64xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    %negated = arith.negf %sum : f32
    pliant.yield %negated : f32
  }
  return %y : tensor<64x64xf32>
}

// CHECK-LABEL: @a_formula_is_computed
// CHECK: variants = [<tile = outer, b = computed, rows = 144, depth = 128,
// CHECK-SAME: compute_b = <sweep
// CHECK-NOT: written_out
func.func private @a_formula_is_computed(
    %x: tensor<64x64xf32>, %w: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %m = arith.constant 64 : i64
  %n = arith.constant 64 : i64
  %k = arith.constant 64 : i64
  %y = pliant.generate [%m, %n] -> tensor<64x64xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> f32 {
    ^bb0(%t: i64):
      %a = pliant.load %x[%i, %t] : tensor<64x64xf32> -> f32
      %b = pliant.load %w[%t, %j] : tensor<64x64xf32> -> f32
      %negated = arith.negf %b : f32
      pliant.yield %a, %negated : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<64x64xf32>
}

// CHECK-LABEL: @a_short_row_of_a_formula_is_written_out
// CHECK: compute_b = <sweep = {{.*}}, written_out = 1>
func.func private @a_short_row_of_a_formula_is_written_out(
    %x: tensor<64x64xf32>, %w: tensor<64x5xf32>) -> tensor<64x5xf32> {
  %m = arith.constant 64 : i64
  %n = arith.constant 5 : i64
  %k = arith.constant 64 : i64
  %y = pliant.generate [%m, %n] -> tensor<64x5xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> f32 {
    ^bb0(%t: i64):
      %a = pliant.load %x[%i, %t] : tensor<64x64xf32> -> f32
      %b = pliant.load %w[%t, %j] : tensor<64x5xf32> -> f32
      %negated = arith.negf %b : f32
      pliant.yield %a, %negated : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<64x5xf32>
}

//===----------------------------------------------------------------------===//
// A strided B
//===----------------------------------------------------------------------===//

// CHECK-LABEL: @a_tiny_product_has_no_blocks
// CHECK: variants = [<tile = outer, b = in_place, run = 512>]
func.func private @a_tiny_product_has_no_blocks(
    %x: tensor<4x16xf32>, %w: tensor<16x16xf32>) -> tensor<4x16xf32> {
  %m = arith.constant 4 : i64
  %n = arith.constant 16 : i64
  %k = arith.constant 16 : i64
  %y = pliant.generate [%m, %n] -> tensor<4x16xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> f32 {
    ^bb0(%t: i64):
      %a = pliant.load %x[%i, %t] : tensor<4x16xf32> -> f32
      %b = pliant.load %w[%t, %j] : tensor<16x16xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4x16xf32>
}

// CHECK-LABEL: @a_tiny_product_that_ends_within_a_vector_has_blocks
// CHECK: variants = [<tile = outer, b = in_place, rows = 72,
func.func private @a_tiny_product_that_ends_within_a_vector_has_blocks(
    %x: tensor<4x16xf32>, %w: tensor<16x15xf32>) -> tensor<4x15xf32> {
  %m = arith.constant 4 : i64
  %n = arith.constant 15 : i64
  %k = arith.constant 16 : i64
  %y = pliant.generate [%m, %n] -> tensor<4x15xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> f32 {
    ^bb0(%t: i64):
      %a = pliant.load %x[%i, %t] : tensor<4x16xf32> -> f32
      %b = pliant.load %w[%t, %j] : tensor<16x15xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4x15xf32>
}

// CHECK-LABEL: @few_columns_take_dot_tiles
// CHECK: variants = [<tile = dot, b = copied, {{.*}} run = 4096,
func.func private @few_columns_take_dot_tiles(
    %x: tensor<64x64xf32>, %w: tensor<64x3xf32>) -> tensor<64x3xf32> {
  %m = arith.constant 64 : i64
  %n = arith.constant 3 : i64
  %k = arith.constant 64 : i64
  %y = pliant.generate [%m, %n] -> tensor<64x3xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> f32 {
    ^bb0(%t: i64):
      %a = pliant.load %x[%i, %t] : tensor<64x64xf32> -> f32
      %b = pliant.load %w[%t, %j] : tensor<64x3xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<64x3xf32>
}

// CHECK-LABEL: @contiguous_columns_take_dot_tiles_for_few_rows
// CHECK: variants = [<when = [<m at_most 8>, <m at_most 3>], tile = dot, b = in_place, rows = 3,
// CHECK-SAME: <when = [<m at_most 8>], tile = dot, b = in_place, rows = 144,
// CHECK-SAME: <tile = outer, b = copied,
func.func private @contiguous_columns_take_dot_tiles_for_few_rows(
    %rows: i64, %given: tensor<?x64xf32>, %w: tensor<64x64xf32>) -> tensor<?x64xf32> {
  %m = pliant.bind %rows in 0 to 1000000
  %n = arith.constant 64 : i64
  %k = arith.constant 64 : i64
  %x = pliant.reshape %given[%m, %k] : tensor<?x64xf32> -> tensor<?x64xf32>
  %y = pliant.generate [%m, %n] -> tensor<?x64xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> f32 {
    ^bb0(%t: i64):
      %a = pliant.load %x[%i, %t] : tensor<?x64xf32> -> f32
      %b = pliant.load %w[%j, %t] : tensor<64x64xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<?x64xf32>
}

// CHECK-LABEL: @distant_rows_are_copied_for_many_rows
// CHECK: variants = [<when = [<m at_most 1>], tile = flat,
// CHECK-SAME: <when = [<m at_most 12>], tile = outer, b = in_place, rows = 72, depth = 16,
// CHECK-SAME: costs = <a = 512,
// CHECK-SAME: <tile = outer, b = copied, rows = 144, depth = 256,
func.func private @distant_rows_are_copied_for_many_rows(
    %rows: i64, %given: tensor<?x64xf32>, %w: tensor<64x2048xf32>) -> tensor<?x2048xf32> {
  %m = pliant.bind %rows in 0 to 1000000
  %n = arith.constant 2048 : i64
  %k = arith.constant 64 : i64
  %x = pliant.reshape %given[%m, %k] : tensor<?x64xf32> -> tensor<?x64xf32>
  %y = pliant.generate [%m, %n] -> tensor<?x2048xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> f32 {
    ^bb0(%t: i64):
      %a = pliant.load %x[%i, %t] : tensor<?x64xf32> -> f32
      %b = pliant.load %w[%t, %j] : tensor<64x2048xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<?x2048xf32>
}

// CHECK-LABEL: @a_small_b_under_many_rows_prefetches_those
// CHECK: variants = [<tile = outer, b = in_place, {{[^<]*}} prefetch = next_rows,
func.func private @a_small_b_under_many_rows_prefetches_those(
    %x: tensor<5000x64xf32>, %w: tensor<64x64xf32>) -> tensor<5000x64xf32> {
  %m = arith.constant 5000 : i64
  %n = arith.constant 64 : i64
  %k = arith.constant 64 : i64
  %y = pliant.generate [%m, %n] -> tensor<5000x64xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> f32 {
    ^bb0(%t: i64):
      %a = pliant.load %x[%i, %t] : tensor<5000x64xf32> -> f32
      %b = pliant.load %w[%t, %j] : tensor<64x64xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<5000x64xf32>
}

//===----------------------------------------------------------------------===//
// A packed B
//===----------------------------------------------------------------------===//

// CHECK-LABEL: @a_weight_streams_under_few_rows
// CHECK: variants = [<when = [<m at_most 1>], tile = row, {{[^<]*}} prefetch = ahead,
// CHECK-SAME: <when = [<m at_most 6>], tile = outer, {{[^<]*}} prefetch = ahead,
// CHECK-SAME: <tile = outer, b = in_place, rows = 72, {{[^<]*}} prefetch = next_panel,
// CHECK-SAME: warm_threads = 4,
// WIDE-LABEL: @a_weight_streams_under_few_rows
// WIDE: warm_threads = 2,
func.func private @a_weight_streams_under_few_rows(
    %rows: i64, %given: tensor<?x512xf32>, %w: tensor<1x64x512x16xf32>) -> tensor<?x1024xf32> {
  %m = pliant.bind %rows in 0 to 1000000
  %n = arith.constant 1024 : i64
  %k = arith.constant 512 : i64
  %x = pliant.reshape %given[%m, %k] : tensor<?x512xf32> -> tensor<?x512xf32>
  %zero = arith.constant 0 : i64
  %width = arith.constant 16 : i64
  %y = pliant.generate [%m, %n] -> tensor<?x1024xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> f32 {
    ^bb0(%t: i64):
      %a = pliant.load %x[%i, %t] : tensor<?x512xf32> -> f32
      %strip = pliant.floor_div %j, %width
      %first = arith.muli %strip, %width overflow<nsw> : i64
      %lane = arith.subi %j, %first overflow<nsw> : i64
      %b = pliant.load %w[%zero, %strip, %t, %lane] {packed, cycle_bytes = 2097152}
          : tensor<1x64x512x16xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<?x1024xf32>
}

// CHECK-LABEL: @bounds_remove_variants_and_conditions
// CHECK: variants = [<when = [<m at_most 1>], tile = row,
// CHECK-SAME: >>, <tile = outer, b = in_place, rows = 4, {{[^]]*}}], runs_per_carry
func.func private @bounds_remove_variants_and_conditions(
    %rows: i64, %given: tensor<?x512xf32>, %w: tensor<1x64x512x16xf32>) -> tensor<?x1024xf32> {
  %m = pliant.bind %rows in 0 to 4
  %n = arith.constant 1024 : i64
  %k = arith.constant 512 : i64
  %x = pliant.reshape %given[%m, %k] : tensor<?x512xf32> -> tensor<?x512xf32>
  %zero = arith.constant 0 : i64
  %width = arith.constant 16 : i64
  %y = pliant.generate [%m, %n] -> tensor<?x1024xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> f32 {
    ^bb0(%t: i64):
      %a = pliant.load %x[%i, %t] : tensor<?x512xf32> -> f32
      %strip = pliant.floor_div %j, %width
      %first = arith.muli %strip, %width overflow<nsw> : i64
      %lane = arith.subi %j, %first overflow<nsw> : i64
      %b = pliant.load %w[%zero, %strip, %t, %lane] {packed, cycle_bytes = 2097152}
          : tensor<1x64x512x16xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<?x1024xf32>
}

// CHECK-LABEL: @a_cached_weight_of_several_panels_needs_no_blocks
// CHECK: variants = [<when = [<work at_most 159999>, <m at_most 1>], tile = row, b = in_place, run = 512>,
// CHECK-SAME: <when = [<work at_most 159999>], tile = outer, b = in_place, run = 512>,
func.func private @a_cached_weight_of_several_panels_needs_no_blocks(
    %rows: i64, %given: tensor<?x32xf32>, %w: tensor<1x2x32x16xf32>) -> tensor<?x32xf32> {
  %m = pliant.bind %rows in 0 to 1000000
  %n = arith.constant 32 : i64
  %k = arith.constant 32 : i64
  %x = pliant.reshape %given[%m, %k] : tensor<?x32xf32> -> tensor<?x32xf32>
  %zero = arith.constant 0 : i64
  %width = arith.constant 16 : i64
  %y = pliant.generate [%m, %n] -> tensor<?x32xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%k] rows(%i) columns(%j) -> f32 {
    ^bb0(%t: i64):
      %a = pliant.load %x[%i, %t] : tensor<?x32xf32> -> f32
      %strip = pliant.floor_div %j, %width
      %first = arith.muli %strip, %width overflow<nsw> : i64
      %lane = arith.subi %j, %first overflow<nsw> : i64
      %b = pliant.load %w[%zero, %strip, %t, %lane] {packed, cycle_bytes = 4096}
          : tensor<1x2x32x16xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<?x32xf32>
}

//===----------------------------------------------------------------------===//
// A kernel of several stages
//===----------------------------------------------------------------------===//

// CHECK-LABEL: @the_rows_are_shared_by_the_kernel_itself
// CHECK: variants = [<tile = outer, b = in_place, rows = 72, {{[^<]*}}>], runs_per_carry
// CHECK-SAME: hot_columns = 256>>
func.func private @the_rows_are_shared_by_the_kernel_itself(
    %x: tensor<4x16xf32>, %w: tensor<16x16xf32>) -> tensor<4x16xf32> {
  %m = arith.constant 4 : i64
  %n = arith.constant 16 : i64
  %scores = pliant.generate [%m, %n] rows [0] -> tensor<4x16xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%n] rows(%i) columns(%j) -> f32 {
    ^bb0(%t: i64):
      %a = pliant.load %x[%i, %t] : tensor<4x16xf32> -> f32
      %b = pliant.load %w[%t, %j] : tensor<16x16xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  %y = pliant.generate [%m, %n] rows [0] -> tensor<4x16xf32> {
  ^bb0(%i: i64, %j: i64):
    %score = pliant.load %scores[%i, %j] : tensor<4x16xf32> -> f32
    pliant.yield %score : f32
  }
  return %y : tensor<4x16xf32>
}
