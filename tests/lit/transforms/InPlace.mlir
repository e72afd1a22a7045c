// RUN: pliant-opt %s --delay-updates --inline-views | FileCheck %s

// CHECK-LABEL: @read_of_the_old_value_goes_first_and_stays_there
// CHECK: %[[FIRST:.*]] = pliant.generate
// CHECK: pliant.own
// CHECK: pliant.update
// CHECK: pliant.load %[[FIRST]]
func.func @read_of_the_old_value_goes_first_and_stays_there(%x: tensor<8xf32>, %start: f32,
                                                            %more: i1) -> f32 {
  %c0 = arith.constant 0 : i64
  %c8 = arith.constant 8 : i64
  %r:2 = scf.while (%a = %x, %b = %start) : (tensor<8xf32>, f32) -> (tensor<8xf32>, f32) {
    scf.condition(%more) %a, %b : tensor<8xf32>, f32
  } do {
  ^bb0(%old: tensor<8xf32>, %value: f32):
    %own = pliant.own %old[%c8] : tensor<8xf32> -> tensor<8xf32>
    %new = pliant.update [] %own -> tensor<8xf32> {
    ^bb0(%buffer: tensor<8xf32>):
      pliant.write %value, %buffer[%c0] : f32, tensor<8xf32>
      pliant.yield
    }
    %first = pliant.generate [] -> tensor<f32> {
      %element = pliant.load %old[%c0] : tensor<8xf32> -> f32
      pliant.yield %element : f32
    }
    %next = pliant.load %first[] : tensor<f32> -> f32
    scf.yield %new, %next : tensor<8xf32>, f32
  }
  return %r#1 : f32
}
