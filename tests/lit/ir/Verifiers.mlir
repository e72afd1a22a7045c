// RUN: pliant-opt %s --verify-diagnostics

func.func @broadcast_of_nothing() {
  // expected-error@+1 {{needs at least one size}}
  %n = "pliant.broadcast"() : () -> i64
  return
}

// -----

func.func @bind_to_an_empty_range(%n: i64) {
  // expected-error@+1 {{has an empty range}}
  %m = pliant.bind %n in 2 to 1
  return
}

// -----

func.func @check_in_a_factor(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>) {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %sum = pliant.contract [%c8] rows(%i) columns(%j) -> f32 {
    ^bb0(%k: i64):
      %ok = arith.constant true
      // expected-error@+1 {{cannot be part of a factor}}
      pliant.check %ok, "bad"
      %a = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %w[%k, %j] : tensor<8x4xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return
}

// -----

func.func private @opaque_tensor_in_a_kernel(%x: tensor<4xf32>) {
  // expected-error@+1 {{cannot be in a kernel}}
  %y = pliant.opaque %x : tensor<4xf32>
  return
}

// -----

func.func @nonce_in_a_formula() {
  %c4 = arith.constant 4 : i64
  %y = pliant.generate [%c4] -> tensor<4xi64> {
  ^bb0(%i: i64):
    // expected-error@+1 {{cannot be inside a formula}}
    %v = pliant.nonce
    pliant.yield %v : i64
  }
  return
}

// -----

func.func @weight_with_a_negative_id() {
  // expected-error@+1 {{has a negative id}}
  %w = pliant.weight -1 : tensor<4xf32>
  return
}

// -----

func.func private @weight_in_a_kernel() {
  // expected-error@+1 {{cannot be in a kernel}}
  %w = pliant.weight 0 : tensor<4xf32>
  return
}

// -----

func.func @reshape_without_sizes(%x: tensor<4xf32>) {
  // expected-error@+1 {{needs a size for each axis}}
  %y = pliant.reshape %x[] : tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

func.func @reshape_to_another_type(%x: tensor<4xf32>) {
  %c4 = arith.constant 4 : i64
  // expected-error@+1 {{cannot change the element type}}
  %y = pliant.reshape %x[%c4] : tensor<4xf32> -> tensor<4xi32>
  return
}

// -----

func.func @generate_against_its_type(%v: f32) {
  %c5 = arith.constant 5 : i64
  // expected-error@+1 {{gives the size 5 to an axis of size 4}}
  %y = pliant.generate [%c5] -> tensor<4xf32> {
  ^bb0(%i: i64):
    pliant.yield %v : f32
  }
  return
}

// -----

func.func @generate_without_an_index(%v: f32) {
  %c4 = arith.constant 4 : i64
  // expected-error@+1 {{needs a body that takes ('i64')}}
  %y = pliant.generate [%c4] -> tensor<4xf32> {
    pliant.yield %v : f32
  }
  return
}

// -----

func.func @generate_of_other_elements() {
  %c4 = arith.constant 4 : i64
  // expected-error@+1 {{needs a body that yields ('f32')}}
  %y = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    pliant.yield %i : i64
  }
  return
}

// -----

func.func @generate_with_a_row_twice(%v: f32) {
  %c4 = arith.constant 4 : i64
  // expected-error@+1 {{needs rows that are distinct axes}}
  %y = pliant.generate [%c4] rows [0, 0] -> tensor<4xf32> {
  ^bb0(%i: i64):
    pliant.yield %v : f32
  }
  return
}

// -----

func.func @generate_in_a_formula(%v: f32) {
  %c4 = arith.constant 4 : i64
  %y = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    // expected-error@+1 {{cannot be inside a formula}}
    %inner = pliant.generate [] -> tensor<f32> {
      pliant.yield %v : f32
    }
    pliant.yield %v : f32
  }
  return
}

// -----

func.func @load_without_an_index(%x: tensor<4xf32>) {
  // expected-error@+1 {{needs an index for each axis}}
  %v = pliant.load %x[] : tensor<4xf32> -> f32
  return
}

// -----

func.func @load_of_f16_as_f16(%x: tensor<f16>) {
  // expected-error@+1 {{has an element of type 'f16' where 'f32' is due}}
  %v = pliant.load %x[] : tensor<f16> -> f16
  return
}

// -----

func.func @load_without_tied_sizes(%x: tensor<?xf32>, %i: i64) {
  // expected-error@+1 {{no `pliant.reshape` has tied sizes to}}
  %v = pliant.load %x[%i] : tensor<?xf32> -> f32
  return
}

// -----

func.func @reduce_without_its_running_value() {
  %c4 = arith.constant 4 : i64
  %zero = arith.constant 0.0 : f32
  // expected-error@+1 {{needs a body that takes ('i64', 'f32')}}
  %sum = pliant.reduce [%c4] from %zero -> f32 {
  ^bb0(%i: i64):
    pliant.yield %zero : f32
  }
  return
}

// -----

func.func @contraction_that_leaves_an_axis_out(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>) {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    // expected-error@+1 {{needs each index of its stage once}}
    %sum = pliant.contract [%c8] columns(%j) -> f32 {
    ^bb0(%k: i64):
      %a = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %w[%k, %j] : tensor<8x4xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return
}

// -----

func.func @contraction_without_columns(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>) {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    // expected-error@+1 {{needs columns}}
    %sum = pliant.contract [%c8] batch(%i, %j) columns() -> f32 {
    ^bb0(%k: i64):
      %a = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %w[%k, %j] : tensor<8x4xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return
}

// -----

func.func @left_factor_of_a_column(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>) {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    // expected-error@+1 {{has an A that depends on a column}}
    %sum = pliant.contract [%c8] rows(%i) columns(%j) -> f32 {
    ^bb0(%k: i64):
      %a = pliant.load %x[%j, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %w[%k, %j] : tensor<8x4xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return
}

// -----

func.func @right_factor_of_a_row(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>) {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    // expected-error@+1 {{has a B that depends on a row}}
    %sum = pliant.contract [%c8] rows(%i) columns(%j) -> f32 {
    ^bb0(%k: i64):
      %a = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %w[%k, %i] : tensor<8x4xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return
}

// -----

func.func @contraction_of_varying_length(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>) {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    // expected-error@+1 {{needs the same number of terms}}
    %sum = pliant.contract [%i] rows(%i) columns(%j) -> f32 {
    ^bb0(%k: i64):
      %a = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %w[%k, %j] : tensor<8x4xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return
}

// -----

func.func @contraction_of_one_factor(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>) {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    // expected-error@+1 {{needs a body that yields ('f32', 'f32')}}
    %sum = pliant.contract [%c8] rows(%i) columns(%j) -> f32 {
    ^bb0(%k: i64):
      %a = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %w[%k, %j] : tensor<8x4xf32> -> f32
      pliant.yield %a : f32
    }
    pliant.yield %sum : f32
  }
  return
}

// -----

func.func @contraction_beside_a_sum(%x: tensor<4x8xf32>, %w: tensor<8x4xf32>) {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %zero = arith.constant 0.0 : f32
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf32> {
  ^bb0(%i: i64, %j: i64):
    %other = pliant.reduce [%c4] from %zero -> f32 {
    ^bb0(%k: i64, %running: f32):
      %t = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
      %next = arith.addf %running, %t : f32
      pliant.yield %next : f32
    }
    // expected-error@+1 {{must be the only fold of its stage}}
    %sum = pliant.contract [%c8] rows(%i) columns(%j) -> f32 {
    ^bb0(%k: i64):
      %a = pliant.load %x[%i, %k] : tensor<4x8xf32> -> f32
      %b = pliant.load %w[%k, %j] : tensor<8x4xf32> -> f32
      pliant.yield %a, %b : f32, f32
    }
    pliant.yield %sum : f32
  }
  return
}

// -----

func.func @contraction_of_integers() {
  %c4 = arith.constant 4 : i64
  %y = pliant.generate [%c4] -> tensor<4xi64> {
  ^bb0(%j: i64):
    // expected-error@+1 {{needs sums of f32, f64 or i32}}
    %sum = pliant.contract [%c4] columns(%j) -> i64 {
    ^bb0(%k: i64):
      pliant.yield %k, %j : i64, i64
    }
    pliant.yield %sum : i64
  }
  return
}

// -----

func.func @own_as_another_type(%x: tensor<4xf32>) {
  %c4 = arith.constant 4 : i64
  // expected-error@+1 {{cannot change the element type}}
  %own = pliant.own %x[%c4] : tensor<4xf32> -> tensor<4xf64>
  return
}

// -----

func.func @own_without_tied_sizes(%x: tensor<?xf32>) {
  %c4 = arith.constant 4 : i64
  // expected-error@+1 {{no `pliant.reshape` has tied sizes to}}
  %own = pliant.own %x[%c4] : tensor<?xf32> -> tensor<4xf32>
  return
}

// -----

func.func @update_of_an_input(%x: tensor<4xf32>) {
  // expected-error@+1 {{needs buffers from `pliant.own`}}
  %y = pliant.update [] %x -> tensor<4xf32> {
  ^bb0(%buffer: tensor<4xf32>):
    pliant.yield
  }
  return
}

// -----

func.func @update_without_its_buffer(%x: tensor<4xf32>) {
  %c4 = arith.constant 4 : i64
  %own = pliant.own %x[%c4] : tensor<4xf32> -> tensor<4xf32>
  // expected-error@+1 {{needs a body that takes ('tensor<4xf32>')}}
  %y = pliant.update [] %own -> tensor<4xf32> {
  ^bb0(%i: i64):
    pliant.yield
  }
  return
}

// -----

func.func @read_outside_an_update(%x: tensor<4xf32>, %i: i64) {
  // expected-error@+1 {{needs a buffer of the `pliant.update` around it}}
  %v = pliant.read %x[%i] : tensor<4xf32> -> f32
  return
}

// -----

func.func @write_of_another_type(%x: tensor<4xf32>) {
  %c0 = arith.constant 0 : i64
  %c4 = arith.constant 4 : i64
  %own = pliant.own %x[%c4] : tensor<4xf32> -> tensor<4xf32>
  %y = pliant.update [] %own -> tensor<4xf32> {
  ^bb0(%buffer: tensor<4xf32>):
    // expected-error@+1 {{has an element of type 'i64' where 'f32' is due}}
    pliant.write %c4, %buffer[%c0] : i64, tensor<4xf32>
    pliant.yield
  }
  return
}

// -----

func.func @launch_of_nothing(%x: tensor<4xf32>) {
  %c4 = arith.constant 4 : i64
  // expected-error@+1 {{needs a private function named @kernel}}
  %y = pliant.launch @kernel(%x) [%c4] : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @launch_without_sizes(%x: tensor<4xf32>) {
  // expected-error@+1 {{needs a size for each axis of each result}}
  %y = pliant.launch @kernel(%x) [] : (tensor<4xf32>) -> tensor<4xf32>
  return
}

func.func private @kernel(%x: tensor<4xf32>) -> tensor<4xf32> {
  %c4 = arith.constant 4 : i64
  %y = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %x[%i] : tensor<4xf32> -> f32
    pliant.yield %v : f32
  }
  return %y : tensor<4xf32>
}

// -----

func.func @launch_with_other_inputs(%x: tensor<4xi32>) {
  %c4 = arith.constant 4 : i64
  // expected-error@+1 {{does not match its kernel's type}}
  %y = pliant.launch @kernel(%x) [%c4] : (tensor<4xi32>) -> tensor<4xf32>
  return
}

func.func private @kernel(%x: tensor<4xf32>) -> tensor<4xf32> {
  %c4 = arith.constant 4 : i64
  %y = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %x[%i] : tensor<4xf32> -> f32
    pliant.yield %v : f32
  }
  return %y : tensor<4xf32>
}

// -----

func.func @launch_of_no_stage(%x: tensor<4xf32>) {
  %c4 = arith.constant 4 : i64
  // expected-error@+1 {{needs a kernel of `pliant.generate` stages or of one update}}
  %y = pliant.launch @kernel(%x) [%c4] : (tensor<4xf32>) -> tensor<4xf32>
  return
}

func.func private @kernel(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}

// -----

func.func @launch_of_stages_without_rows(%x: tensor<4xf32>) {
  %c4 = arith.constant 4 : i64
  // expected-error@+1 {{needs a kernel whose stages share their rows}}
  %y = pliant.launch @kernel(%x) [%c4] : (tensor<4xf32>) -> tensor<4xf32>
  return
}

func.func private @kernel(%x: tensor<4xf32>) -> tensor<4xf32> {
  %c4 = arith.constant 4 : i64
  %p = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %x[%i] : tensor<4xf32> -> f32
    pliant.yield %v : f32
  }
  %y = pliant.generate [%c4] -> tensor<4xf32> {
  ^bb0(%i: i64):
    %v = pliant.load %x[%i] : tensor<4xf32> -> f32
    pliant.yield %v : f32
  }
  return %y : tensor<4xf32>
}

// -----

func.func private @retain_in_a_kernel(%x: tensor<4xf32>) {
  // expected-error@+1 {{cannot be in a kernel}}
  pliant.retain %x : tensor<4xf32>
  return
}

// -----

func.func private @release_in_a_kernel(%x: tensor<4xf32>) {
  // expected-error@+1 {{cannot be in a kernel}}
  pliant.release %x : tensor<4xf32>
  return
}
