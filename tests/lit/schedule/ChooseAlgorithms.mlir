// RUN: pliant-opt %s --target=x86-64-v3 --choose-algorithms | FileCheck %s
// RUN: pliant-opt %s --target=sm_80 --choose-algorithms | FileCheck %s --check-prefix=GPU

// GPU-NOT: winograd

// The products, the tiles that are done again, and the epilogue where it was.
// CHECK-LABEL: @narrow_layer_takes_large_tiles
// CHECK: -> tensor<1x2x2x36x32xf32> attributes {winograd = #plan.winograd<tile = 4>}
// CHECK: pliant.contract [%c32_i64] batch
// CHECK: -> tensor<?x4x4x32xf32>
// CHECK: pliant.contract [%c32_i64, %c3_i64, %c3_i64]
// CHECK: -> tensor<32x8x8xf32>
// CHECK-NOT: pliant.contract
// CHECK: math.tanh
func.func @narrow_layer_takes_large_tiles(%x: tensor<32x10x10xf32>) -> tensor<32x8x8xf32> {
  %c3 = arith.constant 3 : i64
  %c8 = arith.constant 8 : i64
  %c32 = arith.constant 32 : i64
  %w = pliant.weight 0 : tensor<32x32x3x3xf32>
  %y = pliant.generate [%c32, %c8, %c8] -> tensor<32x8x8xf32> {
  ^bb0(%o: i64, %r: i64, %s: i64):
    %sum = pliant.contract [%c32, %c3, %c3] rows(%r, %s) columns(%o) -> f32 {
    ^bb0(%c: i64, %i: i64, %j: i64):
      %row = arith.addi %r, %i overflow<nsw> : i64
      %column = arith.addi %s, %j overflow<nsw> : i64
      %a = pliant.load %x[%c, %row, %column] : tensor<32x10x10xf32> -> f32
      %b = pliant.load %w[%o, %c, %i, %j] : tensor<32x32x3x3xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    %e = math.tanh %sum : f32
    pliant.yield %e : f32
  }
  return %y : tensor<32x8x8xf32>
}

// CHECK-LABEL: @wide_layer_takes_small_tiles
// CHECK: #plan.winograd<tile = 2>
func.func @wide_layer_takes_small_tiles(%x: tensor<512x10x10xf32>) -> tensor<256x8x8xf32> {
  %c3 = arith.constant 3 : i64
  %c8 = arith.constant 8 : i64
  %c256 = arith.constant 256 : i64
  %c512 = arith.constant 512 : i64
  %w = pliant.weight 1 : tensor<256x512x3x3xf32>
  %y = pliant.generate [%c256, %c8, %c8] -> tensor<256x8x8xf32> {
  ^bb0(%o: i64, %r: i64, %s: i64):
    %sum = pliant.contract [%c512, %c3, %c3] rows(%r, %s) columns(%o) -> f32 {
    ^bb0(%c: i64, %i: i64, %j: i64):
      %row = arith.addi %r, %i overflow<nsw> : i64
      %column = arith.addi %s, %j overflow<nsw> : i64
      %a = pliant.load %x[%c, %row, %column] : tensor<512x10x10xf32> -> f32
      %b = pliant.load %w[%o, %c, %i, %j] : tensor<256x512x3x3xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    %e = math.tanh %sum : f32
    pliant.yield %e : f32
  }
  return %y : tensor<256x8x8xf32>
}

// CHECK-LABEL: @few_channels_stay_direct
// CHECK-NOT: winograd
// CHECK: return
func.func @few_channels_stay_direct(%x: tensor<31x10x10xf32>) -> tensor<32x8x8xf32> {
  %c3 = arith.constant 3 : i64
  %c8 = arith.constant 8 : i64
  %c31 = arith.constant 31 : i64
  %c32 = arith.constant 32 : i64
  %w = pliant.weight 2 : tensor<32x31x3x3xf32>
  %y = pliant.generate [%c32, %c8, %c8] -> tensor<32x8x8xf32> {
  ^bb0(%o: i64, %r: i64, %s: i64):
    %sum = pliant.contract [%c31, %c3, %c3] rows(%r, %s) columns(%o) -> f32 {
    ^bb0(%c: i64, %i: i64, %j: i64):
      %row = arith.addi %r, %i overflow<nsw> : i64
      %column = arith.addi %s, %j overflow<nsw> : i64
      %a = pliant.load %x[%c, %row, %column] : tensor<31x10x10xf32> -> f32
      %b = pliant.load %w[%o, %c, %i, %j] : tensor<32x31x3x3xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    %e = math.tanh %sum : f32
    pliant.yield %e : f32
  }
  return %y : tensor<32x8x8xf32>
}

// CHECK-LABEL: @widest_layer_stays_direct
// CHECK-NOT: winograd
// CHECK: return
func.func @widest_layer_stays_direct(%x: tensor<2048x10x10xf32>) -> tensor<1024x8x8xf32> {
  %c3 = arith.constant 3 : i64
  %c8 = arith.constant 8 : i64
  %c1024 = arith.constant 1024 : i64
  %c2048 = arith.constant 2048 : i64
  %w = pliant.weight 3 : tensor<1024x2048x3x3xf32>
  %y = pliant.generate [%c1024, %c8, %c8] -> tensor<1024x8x8xf32> {
  ^bb0(%o: i64, %r: i64, %s: i64):
    %sum = pliant.contract [%c2048, %c3, %c3] rows(%r, %s) columns(%o) -> f32 {
    ^bb0(%c: i64, %i: i64, %j: i64):
      %row = arith.addi %r, %i overflow<nsw> : i64
      %column = arith.addi %s, %j overflow<nsw> : i64
      %a = pliant.load %x[%c, %row, %column] : tensor<2048x10x10xf32> -> f32
      %b = pliant.load %w[%o, %c, %i, %j] : tensor<1024x2048x3x3xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    %e = math.tanh %sum : f32
    pliant.yield %e : f32
  }
  return %y : tensor<1024x8x8xf32>
}

// CHECK-LABEL: @variable_filters_stay_direct
// CHECK-NOT: winograd
// CHECK: return
func.func @variable_filters_stay_direct(%x: tensor<32x10x10xf32>, %w: tensor<32x32x3x3xf32>)
    -> tensor<32x8x8xf32> {
  %c3 = arith.constant 3 : i64
  %c8 = arith.constant 8 : i64
  %c32 = arith.constant 32 : i64
  %y = pliant.generate [%c32, %c8, %c8] -> tensor<32x8x8xf32> {
  ^bb0(%o: i64, %r: i64, %s: i64):
    %sum = pliant.contract [%c32, %c3, %c3] rows(%r, %s) columns(%o) -> f32 {
    ^bb0(%c: i64, %i: i64, %j: i64):
      %row = arith.addi %r, %i overflow<nsw> : i64
      %column = arith.addi %s, %j overflow<nsw> : i64
      %a = pliant.load %x[%c, %row, %column] : tensor<32x10x10xf32> -> f32
      %b = pliant.load %w[%o, %c, %i, %j] : tensor<32x32x3x3xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    %e = math.tanh %sum : f32
    pliant.yield %e : f32
  }
  return %y : tensor<32x8x8xf32>
}

// CHECK-LABEL: @narrow_filters_stay_direct
// CHECK-NOT: winograd
// CHECK: return
func.func @narrow_filters_stay_direct(%x: tensor<32x10x10xf32>) -> tensor<32x8x8xf32> {
  %c3 = arith.constant 3 : i64
  %c8 = arith.constant 8 : i64
  %c32 = arith.constant 32 : i64
  %w = pliant.weight 5 : tensor<32x32x3x3xf16>
  %y = pliant.generate [%c32, %c8, %c8] -> tensor<32x8x8xf32> {
  ^bb0(%o: i64, %r: i64, %s: i64):
    %sum = pliant.contract [%c32, %c3, %c3] rows(%r, %s) columns(%o) -> f32 {
    ^bb0(%c: i64, %i: i64, %j: i64):
      %row = arith.addi %r, %i overflow<nsw> : i64
      %column = arith.addi %s, %j overflow<nsw> : i64
      %a = pliant.load %x[%c, %row, %column] : tensor<32x10x10xf32> -> f32
      %b = pliant.load %w[%o, %c, %i, %j] : tensor<32x32x3x3xf16> -> f32
      pliant.yield %a, %b : f32, f32
    }
    %e = math.tanh %sum : f32
    pliant.yield %e : f32
  }
  return %y : tensor<32x8x8xf32>
}

// CHECK-LABEL: @stride_stays_direct
// CHECK-NOT: winograd
// CHECK: return
func.func @stride_stays_direct(%x: tensor<32x17x10xf32>) -> tensor<32x8x8xf32> {
  %c3 = arith.constant 3 : i64
  %c8 = arith.constant 8 : i64
  %c32 = arith.constant 32 : i64
  %w = pliant.weight 6 : tensor<32x32x3x3xf32>
  %y = pliant.generate [%c32, %c8, %c8] -> tensor<32x8x8xf32> {
  ^bb0(%o: i64, %r: i64, %s: i64):
    %sum = pliant.contract [%c32, %c3, %c3] rows(%r, %s) columns(%o) -> f32 {
    ^bb0(%c: i64, %i: i64, %j: i64):
      %start = arith.addi %r, %r overflow<nsw> : i64
      %row = arith.addi %start, %i overflow<nsw> : i64
      %column = arith.addi %s, %j overflow<nsw> : i64
      %a = pliant.load %x[%c, %row, %column] : tensor<32x17x10xf32> -> f32
      %b = pliant.load %w[%o, %c, %i, %j] : tensor<32x32x3x3xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    %e = math.tanh %sum : f32
    pliant.yield %e : f32
  }
  return %y : tensor<32x8x8xf32>
}

// CHECK-LABEL: @dilation_stays_direct
// CHECK-NOT: winograd
// CHECK: return
func.func @dilation_stays_direct(%x: tensor<32x12x10xf32>) -> tensor<32x8x8xf32> {
  %c3 = arith.constant 3 : i64
  %c8 = arith.constant 8 : i64
  %c32 = arith.constant 32 : i64
  %w = pliant.weight 7 : tensor<32x32x3x3xf32>
  %y = pliant.generate [%c32, %c8, %c8] -> tensor<32x8x8xf32> {
  ^bb0(%o: i64, %r: i64, %s: i64):
    %sum = pliant.contract [%c32, %c3, %c3] rows(%r, %s) columns(%o) -> f32 {
    ^bb0(%c: i64, %i: i64, %j: i64):
      %skip = arith.addi %i, %i overflow<nsw> : i64
      %row = arith.addi %r, %skip overflow<nsw> : i64
      %column = arith.addi %s, %j overflow<nsw> : i64
      %a = pliant.load %x[%c, %row, %column] : tensor<32x12x10xf32> -> f32
      %b = pliant.load %w[%o, %c, %i, %j] : tensor<32x32x3x3xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    %e = math.tanh %sum : f32
    pliant.yield %e : f32
  }
  return %y : tensor<32x8x8xf32>
}
