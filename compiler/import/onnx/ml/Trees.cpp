//===- Trees.cpp - The attributes that list a forest's nodes --------------===//
// Both formats have one attribute for each field of a node. They are read into one
// list of entries, which is then handed to the forest from the leaves up.
//===----------------------------------------------------------------------===//
#include "compiler/import/onnx/ml/Trees.h"

#include "compiler/import/onnx/ml/Domain.h"

#include <cmath>
#include <unordered_map>

namespace pliant::onnx::ml {

namespace {

struct Entry {
  /// A leaf has none.
  std::optional<Question> question;
  /// Places in the list.
  size_t yes = 0, no = 0;
  llvm::SmallVector<Vote, 1> votes;
};

/// How a message names the entry at a place.
using Namer = llvm::function_ref<std::string(size_t)>;

struct Mode {
  llvm::StringRef name;
  Comparison comparison;
};

/// In the order of TreeEnsemble's numbers. Only that op has one more, for a set.
constexpr auto kModes = std::to_array<Mode>({{"BRANCH_LEQ", Comparison::AtMost},
                                             {"BRANCH_LT", Comparison::Less},
                                             {"BRANCH_GTE", Comparison::AtLeast},
                                             {"BRANCH_GT", Comparison::Greater},
                                             {"BRANCH_EQ", Comparison::Among},
                                             {"BRANCH_NEQ", Comparison::NotAmong}});

} // namespace

/// A path may be as long as the list, so this keeps a stack of its own.
static void grow(llvm::ArrayRef<Entry> entries, llvm::ArrayRef<size_t> roots, Namer nameOf,
                 Forest &forest) {
  std::vector<std::optional<Forest::Tree>> grown(entries.size());
  std::vector<bool> isReached(entries.size());
  std::vector<size_t> path;
  const auto enter = [&](size_t place) {
    if (isReached[place])
      invalid("it leads back to {0}, so the tree has a cycle", nameOf(place));
    isReached[place] = true;
    path.push_back(place);
  };
  const auto advance = [&](size_t place) {
    const auto &[question, yes, no, votes] = entries[place];
    const std::optional<Forest::Tree> &ifYes = grown[yes], &ifNo = grown[no];
    if (!question)
      grown[place] = forest.leaf(votes);
    else if (ifYes && ifNo)
      grown[place] = forest.branch(*question, *ifYes, *ifNo);
    else
      return enter(ifYes ? no : yes);
    path.pop_back();
  };

  for (const size_t root : roots) {
    if (!grown[root])
      enter(root);
    while (!path.empty()) {
      try {
        advance(path.back());
      } catch (const CompileError &error) {
        throw error.at(nameOf(path.back()));
      }
    }
    forest.add(*grown[root]);
  }
}

static const Axes &integerField(Node &node, llvm::StringRef name, size_t count) {
  requireCount(name, node.attr<Axes>(name).size(), count);
  return node.attr<Axes>(name);
}

static Floats numberField(Node &node, llvm::StringRef name, size_t count) {
  Floats numbers = numbersOf(node, name);
  requireCount(name, numbers.size(), count);
  return numbers;
}

/// What both formats say of `count` nodes. The caller fills in the comparisons and the children.
static std::vector<Entry> readBranches(Node &node, llvm::StringRef thresholdsName, size_t count) {
  // They only say how often a node is reached.
  numbersOf(node, "nodes_hitrates");
  const Axes &features = integerField(node, "nodes_featureids", count);
  const Floats thresholds = numberField(node, thresholdsName, count);
  const char *missingName = "nodes_missing_value_tracks_true";
  const Axes missingPasses = node.attrOr(missingName, Axes()).empty()
                                 ? Axes(count, 0)
                                 : integerField(node, missingName, count);
  std::vector<Entry> entries;
  for (const auto [feature, threshold, passes] :
       llvm::zip_equal(features, thresholds, missingPasses))
    entries.push_back({Question{Comparison::AtMost, feature, {threshold}, passes != 0}});
  return entries;
}

void readTreesById(Node &node, const std::string &prefix, Forest &forest) {
  const auto &modes = node.attr<Strings>("nodes_modes");
  const size_t count = modes.size();
  const Axes &trees = integerField(node, "nodes_treeids", count);
  const Axes &ids = integerField(node, "nodes_nodeids", count);
  const Axes &yes = integerField(node, "nodes_truenodeids", count);
  const Axes &no = integerField(node, "nodes_falsenodeids", count);
  const auto nameOf = [&](size_t place) {
    return llvm::formatv("node {0} of tree {1}", ids[place], trees[place]).str();
  };

  // A tree's root is the first of its nodes in the list.
  std::map<int64_t, std::unordered_map<int64_t, size_t>> places;
  std::vector<size_t> roots;
  for (size_t place = 0; place < count; ++place) {
    if (!places.contains(trees[place]))
      roots.push_back(place);
    if (!places[trees[place]].try_emplace(ids[place], place).second)
      invalid("{0} is listed twice", nameOf(place));
  }
  const auto placeOf = [&](int64_t tree, int64_t id, llvm::StringRef attribute) {
    const auto found = places[tree].find(id);
    if (found == places[tree].end())
      invalid("attribute '{0}' refers to node {1} of tree {2}, which is not listed", attribute, id,
              tree);
    return found->second;
  };

  std::vector<Entry> entries = readBranches(node, "nodes_values", count);
  for (auto [place, entry] : llvm::enumerate(entries)) {
    if (modes[place] == "LEAF") {
      entry = {};
      continue;
    }
    const auto *mode = std::ranges::find(kModes, modes[place], &Mode::name);
    if (mode == kModes.end())
      invalid("{0} has the unknown mode '{1}'", nameOf(place), modes[place]);
    entry.question->comparison = mode->comparison;
    entry.yes = placeOf(trees[place], yes[place], "nodes_truenodeids");
    entry.no = placeOf(trees[place], no[place], "nodes_falsenodeids");
  }

  // Old exporters also give weights to branches, where they have no effect.
  const auto &targets = node.attr<Axes>(prefix + "_ids");
  const std::string idsName = prefix + "_nodeids";
  for (const auto [tree, id, target, weight] :
       llvm::zip_equal(integerField(node, prefix + "_treeids", targets.size()),
                       integerField(node, idsName, targets.size()), targets,
                       numberField(node, prefix + "_weights", targets.size())))
    entries[placeOf(tree, id, idsName)].votes.push_back({target, weight});
  grow(entries, roots, nameOf, forest);
}

/// The members of the next set, which ends at a NaN.
static llvm::ArrayRef<double> takeSet(llvm::ArrayRef<double> &sets) {
  if (sets.empty())
    invalid("attribute 'membership_values' has fewer sets than the branches need");
  const auto members = sets.take_until([](double number) { return std::isnan(number); });
  sets = sets.drop_front(std::min(members.size() + 1, sets.size()));
  return members;
}

void readTreesByPlace(Node &node, Forest &forest) {
  const Floats modes = numbersOf(node, "nodes_modes"),
               members = numbersOf(node, "membership_values");
  const auto &targets = node.attr<Axes>("leaf_targetids");
  const size_t branches = modes.size(), leaves = targets.size();
  // The leaves follow the branches.
  const auto nameOf = [&](size_t place) {
    return place < branches ? "node " + std::to_string(place)
                            : "leaf " + std::to_string(place - branches);
  };
  const auto placeOf = [&](int64_t id, bool isLeaf, llvm::StringRef attribute) {
    if (const size_t count = isLeaf ? leaves : branches; static_cast<size_t>(id) >= count)
      invalid("attribute '{0}' refers to {1} {2}, but there are {3}", attribute,
              isLeaf ? "leaf" : "node", id, count);
    return id + (isLeaf ? branches : 0);
  };
  const auto childrenOn = [&](const std::string &side) {
    const std::string name = "nodes_" + side + "nodeids";
    std::vector<size_t> children;
    for (const auto [id, isLeaf] :
         llvm::zip_equal(integerField(node, name, branches),
                         integerField(node, "nodes_" + side + "leafs", branches)))
      children.push_back(placeOf(id, isLeaf != 0, name));
    return children;
  };

  std::vector<Entry> entries = readBranches(node, "nodes_splits", branches);
  llvm::ArrayRef<double> sets = members;
  for (auto [place, entry, mode, yes, no] :
       llvm::enumerate(entries, modes, childrenOn("true"), childrenOn("false"))) {
    if (!(mode >= 0 && mode <= kModes.size()))
      invalid("{0} has the unknown mode {1:F0}", nameOf(place), mode);
    const bool isSet = mode == kModes.size();
    entry.question->comparison =
        isSet ? Comparison::Among : kModes[static_cast<size_t>(mode)].comparison;
    if (isSet)
      entry.question->numbers.assign(takeSet(sets));
    entry.yes = yes;
    entry.no = no;
  }
  if (!sets.empty())
    invalid("attribute 'membership_values' has more sets than the branches need");
  for (const auto [target, weight] :
       llvm::zip_equal(targets, numberField(node, "leaf_weights", leaves)))
    entries.push_back({.votes = {{target, weight}}});

  std::vector<size_t> roots;
  for (const int64_t root : node.attr<Axes>("tree_roots"))
    roots.push_back(placeOf(root, false, "tree_roots"));
  grow(entries, roots, nameOf, forest);
}

} // namespace pliant::onnx::ml
