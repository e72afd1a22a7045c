// RUN: pliant-opt %s --verify-diagnostics

func.func private @odd_lanes() attributes {
  // expected-error@+1 {{needs a power of two of lanes}}
  plan = #plan.stretch<12 whole>
}

// -----

func.func private @loop_without_stretches() attributes {
  // expected-error@+1 {{needs stretches if, and only if}}
  plan = #plan.sweep<inner = [0], stretches = []>
}

// -----

func.func private @points_left_over() attributes {
  // expected-error@+1 {{needs a last stretch that leaves no points over}}
  plan = #plan.sweep<inner = [0], stretches = [<8 whole>]>
}

// -----

func.func private @vector_without_a_loop() attributes {
  // expected-error@+1 {{needs an inner loop}}
  plan = #plan.vector_fold<inner = [], lanes = 8, accumulators = 4>
}

// -----

func.func private @odd_accumulators() attributes {
  // expected-error@+1 {{needs a power of two of lanes and of accumulators}}
  plan = #plan.vector_fold<inner = [0], lanes = 8, accumulators = 3>
}

// -----

func.func private @pieces_of_nothing() attributes {
  // expected-error@+1 {{needs positive numbers}}
  plan = #plan.grain<multiple = 0, least_work = 1, most_work = 1, per_thread = 1, alone_below = 1>
}

// -----

func.func private @blocks_of_no_rows() attributes {
  // expected-error@+1 {{needs positive numbers}}
  plan = #plan.row_blocks<elements = 1, fewest_rows = 0>
}

// -----

func.func private @segments_of_no_ops() attributes {
  // expected-error@+1 {{needs positive numbers}}
  plan = #plan.segments<ops = 0, fewest = 4>
}
