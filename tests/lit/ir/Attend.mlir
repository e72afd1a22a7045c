// RUN: pliant-opt %s --verify-diagnostics

func.func @axis_without_a_role(%q: tensor<4x4xf16>) -> tensor<4x4xf16> {
  %c4 = arith.constant 4 : i64
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf16> {
  ^bb0(%i: i64, %c: i64):
    // expected-error @+1 {{needs each index of its stage once}}
    %average = pliant.attend [%c4, %c4] column(%c) factors {
    ^bb0(%j: i64, %d: i64):
      %a = pliant.load %q[%i, %d] : tensor<4x4xf16> -> f32
      %b = pliant.load %q[%j, %d] : tensor<4x4xf16> -> f32
      pliant.yield %a, %b : f32, f32
    } logit {
    ^bb0(%j: i64, %score: f32):
      pliant.yield %score : f32
    } value {
    ^bb0(%j: i64):
      %v = pliant.load %q[%j, %c] : tensor<4x4xf16> -> f32
      pliant.yield %v : f32
    }
    pliant.yield %average : f32
  }
  return %y : tensor<4x4xf16>
}

// -----

func.func @key_of_a_row(%q: tensor<4x4xf16>) -> tensor<4x4xf16> {
  %c4 = arith.constant 4 : i64
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf16> {
  ^bb0(%i: i64, %c: i64):
    // expected-error @+1 {{has keys or values that depend on a row}}
    %average = pliant.attend [%c4, %c4] rows(%i) column(%c) factors {
    ^bb0(%j: i64, %d: i64):
      %a = pliant.load %q[%i, %d] : tensor<4x4xf16> -> f32
      %b = pliant.load %q[%i, %d] : tensor<4x4xf16> -> f32
      pliant.yield %a, %b : f32, f32
    } logit {
    ^bb0(%j: i64, %score: f32):
      pliant.yield %score : f32
    } value {
    ^bb0(%j: i64):
      %v = pliant.load %q[%j, %c] : tensor<4x4xf16> -> f32
      pliant.yield %v : f32
    }
    pliant.yield %average : f32
  }
  return %y : tensor<4x4xf16>
}

// -----

func.func @query_of_a_key(%q: tensor<4x4xf16>) -> tensor<4x4xf16> {
  %c4 = arith.constant 4 : i64
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf16> {
  ^bb0(%i: i64, %c: i64):
    // expected-error @+1 {{has a query that depends on the key}}
    %average = pliant.attend [%c4, %c4] rows(%i) column(%c) factors {
    ^bb0(%j: i64, %d: i64):
      %a = pliant.load %q[%j, %d] : tensor<4x4xf16> -> f32
      %b = pliant.load %q[%j, %d] : tensor<4x4xf16> -> f32
      pliant.yield %a, %b : f32, f32
    } logit {
    ^bb0(%j: i64, %score: f32):
      pliant.yield %score : f32
    } value {
    ^bb0(%j: i64):
      %v = pliant.load %q[%j, %c] : tensor<4x4xf16> -> f32
      pliant.yield %v : f32
    }
    pliant.yield %average : f32
  }
  return %y : tensor<4x4xf16>
}

// -----

func.func @query_of_a_column(%q: tensor<4x4xf16>) -> tensor<4x4xf16> {
  %c4 = arith.constant 4 : i64
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf16> {
  ^bb0(%i: i64, %c: i64):
    // expected-error @+1 {{has weights that depend on the column}}
    %average = pliant.attend [%c4, %c4] rows(%i) column(%c) factors {
    ^bb0(%j: i64, %d: i64):
      %a = pliant.load %q[%c, %d] : tensor<4x4xf16> -> f32
      %b = pliant.load %q[%j, %d] : tensor<4x4xf16> -> f32
      pliant.yield %a, %b : f32, f32
    } logit {
    ^bb0(%j: i64, %score: f32):
      pliant.yield %score : f32
    } value {
    ^bb0(%j: i64):
      %v = pliant.load %q[%j, %c] : tensor<4x4xf16> -> f32
      pliant.yield %v : f32
    }
    pliant.yield %average : f32
  }
  return %y : tensor<4x4xf16>
}

// -----

func.func @logit_of_another_type(%q: tensor<4x4xf16>) -> tensor<4x4xf16> {
  %c4 = arith.constant 4 : i64
  %y = pliant.generate [%c4, %c4] -> tensor<4x4xf16> {
  ^bb0(%i: i64, %c: i64):
    // expected-error @+1 {{needs a body that yields}}
    %average = pliant.attend [%c4, %c4] rows(%i) column(%c) factors {
    ^bb0(%j: i64, %d: i64):
      %a = pliant.load %q[%i, %d] : tensor<4x4xf16> -> f32
      %b = pliant.load %q[%j, %d] : tensor<4x4xf16> -> f32
      pliant.yield %a, %b : f32, f32
    } logit {
    ^bb0(%j: i64, %score: f32):
      pliant.yield %j : i64
    } value {
    ^bb0(%j: i64):
      %v = pliant.load %q[%j, %c] : tensor<4x4xf16> -> f32
      pliant.yield %v : f32
    }
    pliant.yield %average : f32
  }
  return %y : tensor<4x4xf16>
}
