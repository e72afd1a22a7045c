// RUN: pliant-opt %s --target=x86-64-v3 --form-kernels --schedule | FileCheck %s
// RUN: pliant-opt %s --target=sm_80 --form-kernels --schedule | FileCheck %s --check-prefix=GPU

// GPU-NOT: #plan.stack

// CHECK-LABEL: @small_buffer_in_a_loop_is_on_the_stack
// CHECK-SAME: #plan.segments<ops = 256, fewest = 4>
// CHECK: pliant.launch {{.*}} {stack = #plan.stack<words = [3]>}
// CHECK: attributes {polls}
func.func @small_buffer_in_a_loop_is_on_the_stack(%x: tensor<4xf32>, %more: i1) -> tensor<4xf32> {
  %c0 = arith.constant 0 : i64
  %c4 = arith.constant 4 : i64
  %y = scf.while (%a = %x) : (tensor<4xf32>) -> tensor<4xf32> {
    scf.condition(%more) %a : tensor<4xf32>
  } do {
  ^bb0(%old: tensor<4xf32>):
    %new = pliant.generate [%c4] -> tensor<4xf32> {
    ^bb0(%i: i64):
      %v = pliant.load %old[%i] : tensor<4xf32> -> f32
      %e = math.exp %v : f32
      pliant.yield %e : f32
    }
    %first = pliant.load %new[%c0] : tensor<4xf32> -> f32
    %ok = arith.cmpf ord, %first, %first : f32
    pliant.check %ok, "NaN"
    scf.yield %old : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// -----

// CHECK-LABEL: @large_buffer_is_not
// CHECK-NOT: #plan.stack
func.func @large_buffer_is_not(%x: tensor<65xf32>, %more: i1) -> tensor<65xf32> {
  %c0 = arith.constant 0 : i64
  %c65 = arith.constant 65 : i64
  %y = scf.while (%a = %x) : (tensor<65xf32>) -> tensor<65xf32> {
    scf.condition(%more) %a : tensor<65xf32>
  } do {
  ^bb0(%old: tensor<65xf32>):
    %new = pliant.generate [%c65] -> tensor<65xf32> {
    ^bb0(%i: i64):
      %v = pliant.load %old[%i] : tensor<65xf32> -> f32
      %e = math.exp %v : f32
      pliant.yield %e : f32
    }
    %first = pliant.load %new[%c0] : tensor<65xf32> -> f32
    %ok = arith.cmpf ord, %first, %first : f32
    pliant.check %ok, "NaN"
    scf.yield %old : tensor<65xf32>
  }
  return %y : tensor<65xf32>
}

// -----

// CHECK-LABEL: @carried_buffer_is_not
// CHECK-NOT: #plan.stack
func.func @carried_buffer_is_not(%x: tensor<4xf32>, %more: i1) -> tensor<4xf32> {
  %c0 = arith.constant 0 : i64
  %c4 = arith.constant 4 : i64
  %y = scf.while (%a = %x) : (tensor<4xf32>) -> tensor<4xf32> {
    scf.condition(%more) %a : tensor<4xf32>
  } do {
  ^bb0(%old: tensor<4xf32>):
    %new = pliant.generate [%c4] -> tensor<4xf32> {
    ^bb0(%i: i64):
      %v = pliant.load %old[%i] : tensor<4xf32> -> f32
      %e = math.exp %v : f32
      pliant.yield %e : f32
    }
    scf.yield %new : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// -----

// CHECK-LABEL: @launch_is_idle_if_its_reader_is_empty
// CHECK: %[[N:.*]] = pliant.bind
// CHECK: %[[M:.*]] = pliant.bind
// CHECK-COUNT-2: pliant.launch {{.*}} idle_if_zero(%[[N]], %[[M]])
func.func @launch_is_idle_if_its_reader_is_empty(%x: tensor<1000000xf32>, %rows: i64, %columns: i64)
    -> tensor<?x?xf32> {
  %n = pliant.bind %rows in 0 to 1000000
  %m = pliant.bind %columns in 0 to 1000000
  %c0 = arith.constant 0 : i64
  %p = pliant.generate [%n] -> tensor<?xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %x[%i] : tensor<1000000xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  %y = pliant.generate [%n, %m] -> tensor<?x?xf32> {
  ^bb0(%i: i64, %j: i64):
    %v = pliant.load %p[%c0] : tensor<?xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  return %y : tensor<?x?xf32>
}

// -----

// CHECK-LABEL: @launch_with_no_rows_finds_out_itself
// CHECK-NOT: idle_if_zero
func.func @launch_with_no_rows_finds_out_itself(%x: tensor<1000000xf32>, %n: i64) -> tensor<?xf32> {
  %y = pliant.generate [%n] -> tensor<?xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %x[%i] : tensor<1000000xf32> -> f32
    %e = math.exp %v : f32
    pliant.yield %e : f32
  }
  return %y : tensor<?xf32>
}
