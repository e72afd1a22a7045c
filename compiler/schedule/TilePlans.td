//===- TilePlans.td - How the CPU's tile kernels run -------*- tablegen -*-===//
// A part of Plans.td. Most fields are those of `kernels::Plan`, and kernels/Plan.h
// says what they mean.
//===----------------------------------------------------------------------===//

/// An enumerator that is printed as its keyword of TileKeywords.h.
class Keyword<string type> : AttrParameter<type, ""> {
  let parser = "::pliant::plan::parseKeyword<" # type # ">($_parser)";
  let printer = "$_printer << ::pliant::plan::keywordOf($_self)";
}
class OptionalKeyword<string type> : Keyword<type> {
  let defaultValue = type # "::None";
}

def TileConditionAttr : Plan<"TileCondition", "tile_condition"> {
  let summary = "A test of a contraction's sizes, such as `<m at_most 6>`";
  let parameters = (ins Keyword<"Quantity">:$quantity, Keyword<"Relation">:$relation,
                        "int64_t":$value);
  let assemblyFormat = "`<` $quantity $relation $value `>`";
  let genVerifyDecl = 1;
}

def ReadCostsAttr : Plan<"ReadCosts", "read_costs"> {
  let summary = "A `kernels::ReadCosts`";
  let parameters = (ins "int64_t":$a, "int64_t":$cached_a, "int64_t":$b);
}

def TileVariantAttr : Plan<"TileVariant", "tile_variant"> {
  let summary = "The tile, the blocks and the way to read B, for the sizes that pass all of `when`";
  let description = [{ Without `rows` and `depth`, there are no blocks and no threads. }];
  let parameters = (ins OptionalListOf<"TileConditionAttr">:$when,
                        Keyword<"kernels::Tile">:$tile, Keyword<"kernels::Access">:$b,
                        OptionalCount:$rows, OptionalCount:$depth, "int64_t":$run,
                        OptionalCount:$widen_above_rows,
                        OptionalKeyword<"kernels::Prefetch">:$prefetch,
                        OptionalParameter<"ReadCostsAttr">:$costs);
  let genVerifyDecl = 1;
}

def CacheBudgetAttr : Plan<"CacheBudget", "cache_budget"> {
  let summary = "A `kernels::CacheBudget`";
  let parameters = (ins "int64_t":$a, "int64_t":$b, "int64_t":$sums, "int64_t":$hot,
                        "int64_t":$hot_columns);
  let genVerifyDecl = 1;
}

def TileGrainAttr : Plan<"TileGrain", "tile_grain"> {
  let summary = "A `kernels::Grain`";
  let parameters = (ins "int64_t":$alone_below, "int64_t":$least_work, "int64_t":$per_thread,
                        "int64_t":$lateness, "int64_t":$reading, "int64_t":$epilogue);
}

def ComputedFactorAttr : Plan<"ComputedFactor", "computed_factor"> {
  let summary = "The loops that compute one row of a block of a factor";
  let description = [{
    If a whole row is asked for, the `written_out` trips of the loops around the inner one are
    written out, unless that is 0.
  }];
  let parameters = (ins "SweepAttr":$sweep, OptionalCount:$written_out);
}

def TilesAttr : Plan<"Tiles", "tiles"> {
  let summary = "On a `pliant.contract`: the tile kernel that runs it, and how";
  let description = [{
    `kernel` names a row of kernels/Table.def. The first of `variants` whose conditions hold is the
    one that runs, and the last has none. `warm_threads` is there if B is packed, and `grain` if the
    contraction is a kernel of its own.
  }];
  let parameters = (ins StringRefParameter<>:$kernel, Keyword<"kernels::Access">:$a,
                        Keyword<"kernels::Epilogue">:$epilogue,
                        ListOf<"TileVariantAttr">:$variants, "int64_t":$runs_per_carry,
                        OptionalCount:$warm_threads, "CacheBudgetAttr":$cache,
                        OptionalParameter<"TileGrainAttr">:$grain,
                        OptionalParameter<"ComputedFactorAttr">:$compute_a,
                        OptionalParameter<"ComputedFactorAttr">:$compute_b);
  let genVerifyDecl = 1;
}

def BandsAttr : Plan<"Bands", "bands"> {
  let summary = "On a `pliant.attend`: a `kernels::AttentionPlan`, and the loops of its callbacks";
  let description = [{ Keys and values have a sweep if they are computed, and not read in place. }];
  let parameters = (ins "int64_t":$band_rows, "int64_t":$block_rows, "int64_t":$block_keys,
                        "int64_t":$most_streaming_rows, "int64_t":$most_parts,
                        "int64_t":$least_work, "int64_t":$scores_per_item, "bool":$probes_mask,
                        "SweepAttr":$queries, "SweepAttr":$logits,
                        OptionalParameter<"SweepAttr">:$keys,
                        OptionalParameter<"SweepAttr">:$values);
}
