// RUN: pliant-opt %s --verify-diagnostics

// expected-error @+1 {{without blocks, outer or row tiles must read B in place}}
module attributes {test.plan = #plan.tile_variant<tile = outer, b = copied, run = 512>} {}

// -----

// expected-error @+1 {{dot tiles cannot read a computed B}}
module attributes {test.plan = #plan.tile_variant<tile = dot, b = computed, rows = 6, depth = 8,
                                                  run = 512>} {}

// -----

// expected-error @+1 {{the blocks must fit a workspace of 1048576 bytes}}
module attributes {test.plan = #plan.cache_budget<a = 1048576, b = 64, sums = 64, hot = 64,
                                                  hot_columns = 64>} {}

// -----

// expected-error @+1 {{there is no tile kernel Fma_F64_F32_F32}}
module attributes {test.plan = #plan.tiles<
    kernel = "Fma_F64_F32_F32", a = in_place, epilogue = none, runs_per_carry = 64,
    variants = [<tile = outer, b = in_place, run = 512>],
    cache = <a = 64, b = 64, sums = 64, hot = 64, hot_columns = 64>>} {}

// -----

// expected-error @+1 {{the last variant must have no conditions}}
module attributes {test.plan = #plan.tiles<
    kernel = "Fma_F32_F32_F32", a = in_place, epilogue = none, runs_per_carry = 64,
    variants = [<when = [<m at_most 1>], tile = outer, b = in_place, run = 512>],
    cache = <a = 64, b = 64, sums = 64, hot = 64, hot_columns = 64>>} {}
