// RUN: pliant-opt %s --target=x86-64-v3 --form-kernels --schedule | FileCheck %s
// RUN: pliant-opt %s --target=x86-64-v4 --form-kernels --schedule | FileCheck %s --check-prefix=V4
// RUN: pliant-opt %s --target=aarch64 --form-kernels --schedule | FileCheck %s --check-prefix=NEON

// CHECK-LABEL: @even_loops_run_as_one_vector_loop
// CHECK: #plan.sweep<inner = [0, 1], stretches = [<8 whole>, <8 masked>]>
// V4-LABEL: @even_loops_run_as_one_vector_loop
// V4: stretches = [<16 whole>, <16 masked>]
// NEON-LABEL: @even_loops_run_as_one_vector_loop
// NEON: stretches = [<4 whole>, <4 masked>]
func.func @even_loops_run_as_one_vector_loop(%x: tensor<4x100xf32>) -> tensor<4x100xf32> {
  %c4 = arith.constant 4 : i64
  %c100 = arith.constant 100 : i64
  %y = pliant.generate [%c4, %c100] -> tensor<4x100xf32> {
  ^bb0(%i: i64, %j: i64):
    %v = pliant.load %x[%i, %j] : tensor<4x100xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  return %y : tensor<4x100xf32>
}

// -----

// CHECK-LABEL: @broadcast_keeps_loops_apart
// CHECK: #plan.sweep<inner = [1],
func.func @broadcast_keeps_loops_apart(%x: tensor<100xf32>) -> tensor<4x100xf32> {
  %c4 = arith.constant 4 : i64
  %c100 = arith.constant 100 : i64
  %y = pliant.generate [%c4, %c100] -> tensor<4x100xf32> {
  ^bb0(%i: i64, %j: i64):
    %v = pliant.load %x[%j] : tensor<100xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  return %y : tensor<4x100xf32>
}

// -----

// CHECK-LABEL: @short_loop_takes_a_narrow_vector
// CHECK: <4 masked>
func.func @short_loop_takes_a_narrow_vector(%x: tensor<3xf32>) -> tensor<3xf32> {
  %c3 = arith.constant 3 : i64
  %y = pliant.generate [%c3] -> tensor<3xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %x[%i] : tensor<3xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  return %y : tensor<3xf32>
}

// -----

// Where masks are free, the masked loop also takes the whole vector that is left.
// CHECK-LABEL: @long_body_takes_two_vectors_a_trip
// CHECK: stretches = [<16 whole>, <8 whole>, <8 masked>]
// V4-LABEL: @long_body_takes_two_vectors_a_trip
// V4: stretches = [<32 whole>, <16 masked>]
func.func @long_body_takes_two_vectors_a_trip(%x: tensor<100xf32>) -> tensor<100xf32> {
  %c100 = arith.constant 100 : i64
  %y = pliant.generate [%c100] -> tensor<100xf32> {
  ^bb0(%i: i64):
    %v0 = pliant.load %x[%i] : tensor<100xf32> -> f32
    %v1 = arith.mulf %v0, %v0 : f32
    %v2 = arith.mulf %v1, %v1 : f32
    %v3 = arith.mulf %v2, %v2 : f32
    %v4 = arith.mulf %v3, %v3 : f32
    %v5 = arith.mulf %v4, %v4 : f32
    %v6 = arith.mulf %v5, %v5 : f32
    %v7 = arith.mulf %v6, %v6 : f32
    %v8 = arith.mulf %v7, %v7 : f32
    %v9 = arith.mulf %v8, %v8 : f32
    %v10 = arith.mulf %v9, %v9 : f32
    %v11 = arith.mulf %v10, %v10 : f32
    %v12 = arith.mulf %v11, %v11 : f32
    %v13 = arith.mulf %v12, %v12 : f32
    %v14 = arith.mulf %v13, %v13 : f32
    %v15 = arith.mulf %v14, %v14 : f32
    pliant.yield %v15 : f32
  }
  return %y : tensor<100xf32>
}

// -----

// CHECK-LABEL: @loop_in_the_body_keeps_it_scalar
// CHECK: #plan.sweep<inner = [0], stretches = [<1 whole>]>
// CHECK: scf.while
// CHECK: polls
func.func @loop_in_the_body_keeps_it_scalar(%more: i1) -> tensor<100xi64> {
  %c100 = arith.constant 100 : i64
  %y = pliant.generate [%c100] -> tensor<100xi64> {
  ^bb0(%i: i64):
    %last = scf.while (%a = %i) : (i64) -> i64 {
      scf.condition(%more) %a : i64
    } do {
    ^bb0(%b: i64):
      scf.yield %b : i64
    }
    pliant.yield %last : i64
  }
  return %y : tensor<100xi64>
}

// -----

// CHECK-LABEL: @window_gets_an_interior
// CHECK: stretches = [<8 interior>, <8 whole>, <8 masked>]
// CHECK: pliant.load {{.*}} {peeled}
func.func @window_gets_an_interior(%x: tensor<8x64xf32>) -> tensor<8x64xf32> {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %c64 = arith.constant 64 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c8, %c64] -> tensor<8x64xf32> {
  ^bb0(%i: i64, %c: i64):
    %sum = pliant.reduce [%c4] from %zero -> f32 {
    ^bb0(%tap: i64, %running: f32):
      %row = arith.addi %i, %tap overflow<nsw> : i64
      %inside = arith.cmpi slt, %row, %c8 : i64
      %v = pliant.load %x[%row, %c] if %inside : tensor<8x64xf32> -> f32
      %t = arith.select %inside, %v, %zero : f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<8x64xf32>
}

// -----

// CHECK-LABEL: @few_guards_get_none
// CHECK: stretches = [<8 whole>, <8 masked>]
// CHECK-NOT: peeled
func.func @few_guards_get_none(%x: tensor<8x64xf32>) -> tensor<8x64xf32> {
  %c3 = arith.constant 3 : i64
  %c8 = arith.constant 8 : i64
  %c64 = arith.constant 64 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c8, %c64] -> tensor<8x64xf32> {
  ^bb0(%i: i64, %c: i64):
    %sum = pliant.reduce [%c3] from %zero -> f32 {
    ^bb0(%tap: i64, %running: f32):
      %row = arith.addi %i, %tap overflow<nsw> : i64
      %inside = arith.cmpi slt, %row, %c8 : i64
      %v = pliant.load %x[%row, %c] if %inside : tensor<8x64xf32> -> f32
      %t = arith.select %inside, %v, %zero : f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<8x64xf32>
}

// -----

// CHECK-LABEL: @large_window_gets_none
// CHECK: stretches = [<32 whole>, <8 whole>, <8 masked>]
// CHECK-NOT: peeled
func.func @large_window_gets_none(%x: tensor<8x64xf32>) -> tensor<8x64xf32> {
  %c8 = arith.constant 8 : i64
  %c50 = arith.constant 50 : i64
  %c64 = arith.constant 64 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c8, %c64] -> tensor<8x64xf32> {
  ^bb0(%i: i64, %c: i64):
    %sum = pliant.reduce [%c50] from %zero -> f32 {
    ^bb0(%tap: i64, %running: f32):
      %row = arith.addi %i, %tap overflow<nsw> : i64
      %inside = arith.cmpi slt, %row, %c8 : i64
      %v = pliant.load %x[%row, %c] if %inside : tensor<8x64xf32> -> f32
      %t = arith.select %inside, %v, %zero : f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<8x64xf32>
}

// -----

// CHECK-LABEL: @sum_of_a_row_takes_the_vector
// CHECK: stretches = [<1 whole>]
// CHECK: #plan.vector_fold<inner = [0], lanes = 8, accumulators = 4>
func.func @sum_of_a_row_takes_the_vector(%x: tensor<4x100xf32>) -> tensor<4xf32> {
  %c4 = arith.constant 4 : i64
  %c100 = arith.constant 100 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %sum = pliant.reduce [%c100] from %zero -> f32 {
    ^bb0(%j: i64, %running: f32):
      %t = pliant.load %x[%i, %j] : tensor<4x100xf32> -> f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4xf32>
}

// -----

// CHECK-LABEL: @sum_of_a_short_row_is_unrolled
// CHECK: stretches = [<8 whole>, <4 masked>]
// CHECK-NOT: vector_fold
// CHECK: {fold = #plan.fold<unrolled = [0]>, work
func.func @sum_of_a_short_row_is_unrolled(%x: tensor<4x7xf32>) -> tensor<4xf32> {
  %c4 = arith.constant 4 : i64
  %c7 = arith.constant 7 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %sum = pliant.reduce [%c7] from %zero -> f32 {
    ^bb0(%j: i64, %running: f32):
      %t = pliant.load %x[%i, %j] : tensor<4x7xf32> -> f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4xf32>
}

// -----

// CHECK-LABEL: @sum_of_a_long_row_is_carried_and_polls
// CHECK: fold = #plan.fold<>, polls,
// CHECK-SAME: #plan.vector_fold<inner = [0], lanes = 8, accumulators = 4, carry_every = 16>
func.func @sum_of_a_long_row_is_carried_and_polls(%x: tensor<4x5000xf32>) -> tensor<4xf32> {
  %c4 = arith.constant 4 : i64
  %c5000 = arith.constant 5000 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %sum = pliant.reduce [%c5000] from %zero -> f32 {
    ^bb0(%j: i64, %running: f32):
      %t = pliant.load %x[%i, %j] : tensor<4x5000xf32> -> f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<4xf32>
}

// -----

// CHECK-LABEL: @sum_of_a_column_leaves_the_vector_to_its_stage
// CHECK: stretches = [<32 whole>, <8 whole>, <8 masked>]
// CHECK: {fold = #plan.fold<>, work
func.func @sum_of_a_column_leaves_the_vector_to_its_stage(%x: tensor<64x128xf32>)
    -> tensor<128xf32> {
  %c64 = arith.constant 64 : i64
  %c128 = arith.constant 128 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c128] -> tensor<128xf32> {
  ^bb0(%j: i64):
    %sum = pliant.reduce [%c64] from %zero -> f32 {
    ^bb0(%i: i64, %running: f32):
      %t = pliant.load %x[%i, %j] : tensor<64x128xf32> -> f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<128xf32>
}

// -----

// CHECK-LABEL: @sum_of_a_long_column_is_carried
// CHECK: {fold = #plan.fold<carry_every = 16>, work
func.func @sum_of_a_long_column_is_carried(%x: tensor<65x128xf32>) -> tensor<128xf32> {
  %c65 = arith.constant 65 : i64
  %c128 = arith.constant 128 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c128] -> tensor<128xf32> {
  ^bb0(%j: i64):
    %sum = pliant.reduce [%c65] from %zero -> f32 {
    ^bb0(%i: i64, %running: f32):
      %t = pliant.load %x[%i, %j] : tensor<65x128xf32> -> f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    pliant.yield %sum : f32
  }
  return %y : tensor<128xf32>
}
