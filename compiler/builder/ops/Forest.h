//===- Forest.h - Ensembles of decision trees -----------------------------===//
// A forest is a few tables and one small kernel, however many trees it has. It is
// put together from the leaves up, so it cannot have a cycle. Several branches may
// lead to one subtree.
//
//   Forest forest(DType::F32, /*targets=*/1, Aggregate::Sum);
//   Forest::Tree low = forest.leaf({{0, -1.0}}), high = forest.leaf({{0, 1.0}});
//   forest.add(forest.branch({Comparison::Less, /*feature=*/2, {0.5}}, low, high));
//   Tensor scores = forest.evaluate(x);
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

#include <map>

namespace pliant {

enum class Comparison : uint8_t { AtMost, Less, AtLeast, Greater, Among, NotAmong };

/// What a branch asks of a row.
struct Question {
  Comparison comparison;
  int64_t feature;
  /// One threshold, or the members of a set.
  llvm::SmallVector<double, 1> numbers;
  /// Otherwise a NaN compares as in IEEE 754: it passes only `NotAmong`.
  bool missingPasses = false;
};

/// What a leaf gives to one of the scores.
struct Vote {
  int64_t target;
  double weight;
};

/// How the votes for a target become its score, which is 0 if there are none. `Mean` divides their
/// sum by the number of trees.
enum class Aggregate : uint8_t { Sum, Mean, Min, Max };

class Forest {
public:
  /// The root of a tree, or of a part of one. Only the forest that made it looks inside.
  struct Tree {
    double threshold;
    int64_t column = 0, children = 0;
    /// Leaf 0 has no votes, and is also what a branch has here.
    int64_t leaf = 0;
    /// The most branches on a path from here.
    int64_t depth = 0;
  };

  /// Features are compared, and scores are computed, in `dtype`: f32 or f64.
  Forest(DType dtype, int64_t targets, Aggregate aggregate);

  Tree leaf(llvm::ArrayRef<Vote> votes);
  Tree branch(const Question &question, const Tree &yes, const Tree &no);
  void add(const Tree &tree) { trees.push_back(tree); }

  /// From [rows, features] to [rows, targets]. Checks that there are enough features.
  Tensor evaluate(const Tensor &x) const;

private:
  struct Column {
    auto operator<=>(const Column &) const = default;

    int64_t feature, sign;
  };
  struct Tables;

  Tree ifAtMost(Column column, double threshold, const Tree &yes, const Tree &no);
  Tree ifLess(Column column, double threshold, const Tree &yes, const Tree &no);
  Tree ifAmong(int64_t feature, llvm::ArrayRef<double> members, const Tree &yes, const Tree &no);

  Tensor columnsOf(const Tensor &x) const;
  void tabulateTrees(Tables &tables) const;
  void tabulateLeaves(Tables &tables) const;

  DType dtype;
  int64_t targets;
  Aggregate aggregate;
  std::vector<Tree> trees, slots;
  std::vector<llvm::SmallVector<Vote, 1>> leaves;
  /// With the number of each.
  std::map<Column, int64_t> columns;
};

} // namespace pliant
