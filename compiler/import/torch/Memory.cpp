//===- Memory.cpp - Mutable tensors and lists, as plain values ------------===//
#include "compiler/import/torch/Memory.h"

#include "compiler/builder/AdvancedIndexing.h"

#include "llvm/ADT/SetOperations.h"
#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant::torch {

static bool overlap(const Memory::Storages &a, const Memory::Storages &b) {
  return llvm::any_of(a, [&](int storage) { return b.contains(storage); });
}

/// `result`, optional as `model` is.
static Value presentLike(const Value &result, const Value &model) {
  return result.optional(model.isOptional() ? model.isPresent() : Scalar());
}

Value Memory::allocate(const Value &value, const Storages &shared) {
  Cell cell{value.unwrapped(), shared};
  if (value.is<Values>()) {
    cell.content = Value::listOf(llvm::map_to_vector(
        value.items(), [&](const Value &item) { return allocate(item, shared); }));
  } else if (!value.is<Tensor>() && !value.is<Sequence>()) {
    return value;
  }
  int name = freshName();
  cell.storages.insert(name);
  cells[name] = std::move(cell);
  return presentLike(Reference{name}, value);
}

Reference Memory::addView(Reference base, View view) {
  int name = freshName();
  cells[name] = {.base = base, .view = std::move(view)};
  return {name};
}

Memory::Storages Memory::storagesOf(const Value &value) const {
  Storages storages;
  if (const auto *reference = value.as<Reference>()) {
    const Cell &cell = cells.at(reference->cell);
    storages = storagesOf(cell.base ? *cell.base : cell.content);
    llvm::set_union(storages, cell.storages);
  } else if (value.is<Values>()) {
    for (const Value &item : value.items())
      llvm::set_union(storages, storagesOf(item));
  }
  return storages;
}

Value Memory::read(const Value &value) const {
  if (!value.is<Reference>())
    return value;
  const Cell &cell = cells.at(value.as<Reference>()->cell);
  if (!cell.spoiler.empty())
    unsupported("cannot tell whether this value shares memory with the one that {0} writes to; "
                "clone one of them, or use an op that is not in place",
                cell.spoiler);
  return presentLike(cell.base ? cell.view(read(*cell.base).tensor()) : cell.content, value);
}

Value Memory::snapshot(const Value &value) const {
  Value content = read(value);
  if (!content.is<Values>())
    return content;
  auto items = llvm::map_to_vector(content.items(), [&](const Value &x) { return snapshot(x); });
  return presentLike(Value::listOf(items), content);
}

void Memory::write(Reference target, const Value &content, const std::string &place,
                   const Storages &shared) {
  Cell &cell = cells.at(target.cell);
  if (cell.base)
    return write(*cell.base, writeThrough(read(*cell.base).tensor(), cell.view, content.tensor()),
                 place);
  // A list that changes leaves its items as they are.
  for (auto &[name, other] : cells)
    if (name != target.cell && overlap(cell.storages, other.storages) &&
        (content.is<Tensor>() || !other.content.is<Tensor>()) && other.spoiler.empty())
      other.spoiler = place;
  cell.content = content;
  llvm::set_union(cell.storages, shared);
  ++cell.version;
}

bool Memory::differsFrom(const Memory &earlier) const {
  return llvm::any_of(earlier.cells, [&](const auto &entry) {
    const Cell &now = cells.at(entry.first);
    return now.version != entry.second.version || now.spoiler != entry.second.spoiler;
  });
}

/// Takes memory through the regions of one op. It starts from the hope that they change nothing,
/// and building starts over whenever it learns better.
class Memory::Excursion {
public:
  explicit Excursion(Memory &memory) : memory(memory), before(memory) {}

  Values settle(llvm::function_ref<Values()> build) {
    while (true) {
      try {
        rewind();
        return unpack(build());
      } catch (const Learned &) {
        isFirst = true;
      }
    }
  }

  void rewind() { memory = before; }

  /// `values` without references, and then the contents of the cells that the regions write.
  Values pack(const Values &values) {
    bool mayLearn = std::exchange(isFirst, false);
    if (learn(values) && !mayLearn)
      throw Learned();
    Values packed;
    for (auto [slot, value] : llvm::zip_equal(slots, values))
      packed.push_back(slot.fixed ? Value() : memory.snapshot(value));
    for (const auto &[name, storages] : written)
      packed.push_back(memory.snapshot(Reference{name}));
    return packed;
  }

  Values unpack(ValuesRef packed) {
    rewind();
    for (const auto &[name, place] : spoilers)
      memory.cells.at(name).spoiler = place;
    Values values;
    for (const Slot &slot : slots) {
      const Value &value = packed.consume_front();
      if (slot.fixed)
        values.emplace_back(*slot.fixed);
      else
        values.push_back(slot.storages.empty() ? value : memory.allocate(value, slot.storages));
    }
    for (const auto &[name, storages] : written) {
      Cell &cell = memory.cells.at(name);
      cell.content = packed.consume_front();
      llvm::set_union(cell.storages, storages);
      ++cell.version;
    }
    return values;
  }

private:
  struct Learned : std::exception {};

  /// One of the values that cross.
  struct Slot {
    /// Set while it is the same cell of `before` every time.
    std::optional<Reference> fixed;
    /// Stands for all that the regions allocate and hand to this slot.
    int name;
    Storages storages;
  };

  /// Storages that are younger than the excursion go by the names of the slots that hold them.
  Storages lasting(const Storages &storages, const Values &values) const {
    Storages old(storages.begin(), storages.lower_bound(boundary));
    Storages young(storages.lower_bound(boundary), storages.end());
    for (auto [slot, value] : llvm::zip_equal(slots, values))
      if (overlap(young, memory.storagesOf(value)))
        old.insert(slot.name);
    return old;
  }

  bool learn(const Values &values) {
    if (!hasSlots) {
      for (const Value &value : values) {
        const auto *reference = value.as<Reference>();
        bool isOld = reference && !value.isOptional() && before.cells.contains(reference->cell);
        slots.push_back({isOld ? std::optional(*reference) : std::nullopt, memory.freshName()});
        if (isOld)
          slots.back().storages = memory.storagesOf(value);
      }
      hasSlots = true;
    }
    if (slots.size() != values.size())
      invalid("expected {0} values, but found {1}", slots.size(), values.size());

    bool changed = false;
    for (auto [slot, value] : llvm::zip_equal(slots, values)) {
      if (slot.fixed &&
          (value.isOptional() || !value.is<Reference>() || *value.as<Reference>() != *slot.fixed)) {
        slot.fixed.reset();
        changed = true;
      }
      changed |= llvm::set_union(slot.storages, lasting(memory.storagesOf(value), values));
    }
    for (const auto &[name, old] : before.cells) {
      const Cell &now = memory.cells.at(name);
      if (now.spoiler != old.spoiler)
        changed |= spoilers.emplace(name, now.spoiler).second;
      if (now.version != old.version) {
        changed |= !written.contains(name);
        changed |=
            llvm::set_union(written[name], lasting(memory.storagesOf(Reference{name}), values));
      }
    }
    return changed;
  }

  Memory &memory;
  const Memory before;
  const int boundary = *memory.names;
  std::vector<Slot> slots;
  bool hasSlots = false, isFirst = true;
  std::map<int, Storages> written;
  std::map<int, std::string> spoilers;
};

Values Memory::branch(Scalar condition, llvm::function_ref<Values()> ifTrue,
                      llvm::function_ref<Values()> ifFalse) {
  Excursion excursion(*this);
  auto take = [&](llvm::function_ref<Values()> side) {
    excursion.rewind();
    return excursion.pack(side());
  };
  return excursion.settle([&] {
    return branchValues(condition, [&] { return take(ifTrue); }, [&] { return take(ifFalse); });
  });
}

Values Memory::loop(const Values &initial, llvm::function_ref<Scalar(const Values &)> test,
                    llvm::function_ref<Values(const Values &)> step) {
  Excursion excursion(*this);
  return excursion.settle([&] {
    return loopValues(
        excursion.pack(initial), [&](const Values &state) { return test(excursion.unpack(state)); },
        [&](const Values &state) { return excursion.pack(step(excursion.unpack(state))); });
  });
}

} // namespace pliant::torch
