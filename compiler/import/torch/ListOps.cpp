//===- ListOps.cpp - Lists, tuples and dictionaries -----------------------===//
// An op that changes a list returns the new list.
//===----------------------------------------------------------------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/import/torch/OpTable.h"

namespace pliant::torch {

static Size length(const Value &list) {
  return list.is<Sequence>() ? list.sequence().length() : list.items().size();
}

/// Counted from the start, if both the list and the position are known.
static std::optional<size_t> knownPosition(Call &call) {
  std::optional<int64_t> position = call.size(1).constant();
  if (!position || !call.value(0).is<Values>())
    return std::nullopt;
  int64_t count = std::ssize(call.value(0).items());
  if (*position < -count || *position >= count)
    invalid("index {0} is out of range for a list of {1}", *position, count);
  return *position < 0 ? *position + count : *position;
}

static Value getItem(Call &call) {
  const Value &list = call.value(0);
  if (std::optional<size_t> position = knownPosition(call))
    return list.items()[*position];
  if (list.is<Sequence>() || list.items().empty() || !list.items().front().is<Scalar>())
    return list.sequence().at(call.size(1));
  Size given = call.size(1), count = length(list);
  check(inBounds(given + count, 2 * count), "index {0} is out of range for a list of {1}",
        {given, count});
  Scalar chosen = list.items().front().number();
  for (auto [position, item] : llvm::enumerate(list.items()))
    chosen = select(equal(mod(given, count), position), item.number(), chosen);
  return chosen;
}

static Value setItem(Call &call) {
  if (std::optional<size_t> position = knownPosition(call)) {
    Values items = call.value(0).items();
    items[*position] = call.value(2);
    return Value::listOf(items);
  }
  Sequence sequence = call.value(0).sequence();
  Size at = selectSize(call.number(1) < 0, call.size(1) + sequence.length(), call.size(1));
  return sequence.erase(call.size(1)).insert(at, call.tensor(2));
}

static Value extended(const Value &list, ValuesRef more) {
  if (list.is<Sequence>()) {
    Sequence sequence = list.sequence();
    for (const Value &item : more)
      sequence = sequence.push(item.tensor());
    return sequence;
  }
  Values items = list.items();
  llvm::append_range(items, more);
  return Value::listOf(items);
}

/// As Python clamps the bound of a slice.
static int64_t boundIn(const Values &items, int64_t bound) {
  int64_t count = std::ssize(items);
  return std::clamp<int64_t>(bound < 0 ? bound + count : bound, 0, count);
}

static Value insert(Call &call) {
  Values items = call.value(0).items();
  items.insert(items.begin() + boundIn(items, call.integer(1)), call.value(2));
  return Value::listOf(items);
}

static Value sliceList(Call &call) {
  Values items = call.value(0).items(), taken;
  int64_t step = call.integer(3), count = std::ssize(items);
  if (step == 0)
    invalid("a slice's step cannot be 0");
  // Going backward is going forward in the reversed list.
  auto bound = [&](size_t index, int64_t fallback) {
    return !call.has(index) ? fallback
                            : boundIn(items, step > 0 ? call.integer(index) : ~call.integer(index));
  };
  if (step < 0)
    std::ranges::reverse(items);
  for (int64_t i = bound(1, 0); i < bound(2, count); i += std::abs(std::clamp(step, -count, count)))
    taken.push_back(items[i]);
  return Value::listOf(taken);
}

static Values unpack(Call &call) {
  const Value &list = call.value(0);
  Size count = call.expected.count.value_or(0);
  requireEqual(length(list), count, "cannot unpack {0} items into {1}");
  if (list.is<Values>())
    return list.items();
  Values items;
  while (count != items.size())
    items.emplace_back(list.sequence().at(items.size()));
  return items;
}

static Value dictionary(Call &call) {
  ValuesRef keys = call.values().take_front(call.values().size() / 2);
  Values pairs;
  for (auto [key, value] : llvm::zip(keys, call.values().drop_front(keys.size())))
    pairs.push_back(Value::listOf(Values{key, value}));
  return Value::listOf(pairs);
}

static const Value *findEntry(Call &call) {
  for (const Value &pair : llvm::reverse(call.value(0).items()))
    if (pair.items().size() == 2 && pair.items()[0].text() == call.value(1).text())
      return &pair.items()[1];
  return nullptr;
}

static Value getEntry(Call &call) {
  if (!findEntry(call))
    invalid("there is no key {0}", call.value(1).str());
  return *findEntry(call);
}

static Import foldBools(bool initial, Scalar (*step)(Scalar, Scalar)) {
  return [=](Call &call) {
    Scalar result = initial;
    for (const Value &item : call.value(0).items())
      result = step(result, cast(item.number(), DType::Bool));
    return result;
  };
}

Ops listOps() {
  constexpr Aliasing kItems = Aliasing::Items;
  return {
      {"prim.ListConstruct prim.TupleConstruct",
       [](Call &call) { return Value::listOf(call.values()); }, kItems},
      {"prim.ListUnpack prim.TupleUnpack", unpack, kItems},
      {"__getitem__.t prim.TupleIndex", getItem, kItems},
      {"len.t", [](Call &call) { return length(call.value(0)); }, kItems},
      {"list.t", [](Call &call) { return call.value(0); }, kItems},
      {"slice.t", sliceList, kItems},
      {"add.t extend.t", [](Call &call) { return extended(call.value(0), call.value(1).items()); },
       kItems},
      {"append.t", [](Call &call) { return extended(call.value(0), call.value(1)); }, kItems},
      {"insert.t", insert, kItems},
      {"_set_item.t", setItem, kItems},
      {"any.bool", foldBools(false, operator|)},
      {"all.bool", foldBools(true, operator&)},
      {"prim.DictConstruct", dictionary, kItems},
      {"__getitem__.Dict_str", getEntry, kItems},
      {"__contains__.str", [](Call &call) { return Scalar(findEntry(call) != nullptr); }, kItems},
  };
}

} // namespace pliant::torch
