//===- RegionEffects.cpp - Mutable values across branches and loops -------===//
// Only plain values can enter or leave a region of the core IR. So each cell that
// a region writes becomes one more result of the branch, or one more value that
// the loop carries, as in the construction of SSA form:
//
//   while test(i):                  while test(i):
//     total.add_(x[i])        =>      i, t = i + 1, t + x[i]
//     i += 1                        the cell of `total` now holds t
//
// Which cells those are only shows as the regions are built. So this is an
// optimistic fixed point: assume that they do nothing to memory, build them, and
// start over whenever they do more than was assumed. The assumptions only grow.
//===----------------------------------------------------------------------===//
#include "compiler/import/torch/Memory.h"

#include "llvm/ADT/SetOperations.h"

namespace pliant::torch {

/// What the regions of one branch or loop are known to do to memory.
class Memory::RegionEffects {
public:
  explicit RegionEffects(Memory &memory) : memory(memory), atEntry(memory) {}

  /// Calls `build`, which makes the op and returns its results, until it finds no new effect.
  /// Leaves memory as it is after the op.
  Values buildToFixedPoint(llvm::function_ref<Values()> build) {
    while (true) {
      try {
        restoreEntry();
        return fromPlain(build());
      } catch (const NewEffect &) {
        isInUse = false;
      }
    }
  }

  void restoreEntry() { memory = atEntry; }

  /// What an edge of a region carries: `values` without references, and then the content of each
  /// written cell.
  Values toPlain(const Values &values) {
    if (!slots)
      slots = slotsFor(values);
    if (slots->size() != values.size())
      invalid("expected {0} values, but found {1}", slots->size(), values.size());
    bool hasGrown = recordSlots(values);
    hasGrown |= recordWrites(values);
    if (hasGrown && isInUse)
      throw NewEffect();
    isInUse = true;

    Values plain;
    for (auto [slot, value] : llvm::zip_equal(*slots, values))
      plain.push_back(slot.invariant ? Value() : memory.snapshot(value));
    for (const auto &[cell, storages] : written)
      plain.push_back(memory.snapshot(Reference{cell}));
    return plain;
  }

  /// The inverse, at the other end of the edge. Memory becomes as it was at the entry, plus the
  /// effects.
  Values fromPlain(ValuesRef plain) {
    restoreEntry();
    for (const auto &[cell, place] : clobbered)
      memory.cells.at(cell).clobberedBy = place;
    Values values;
    for (const Slot &slot : *slots) {
      const Value &value = plain.consume_front();
      if (slot.invariant)
        values.emplace_back(*slot.invariant);
      else
        values.push_back(slot.storages.empty() ? value : memory.allocate(value, slot.storages));
    }
    for (const auto &[id, storages] : written) {
      Cell &cell = memory.cells.at(id);
      cell.content = plain.consume_front();
      llvm::set_union(cell.storages, storages);
      ++cell.writes;
    }
    return values;
  }

private:
  struct NewEffect : std::exception {};

  /// One of the model's own results of the branch, or of the values that its loop carries.
  struct Slot {
    /// Set as long as every edge passes this same cell from before the op. Then nothing needs to
    /// be carried, and the slot is known to be that cell, rather than a possible alias of it.
    std::optional<Reference> invariant;
    /// One id for all the storages that the regions allocate and pass in this slot.
    int allocatedInside;
    /// Those that the value may lie in, on any edge. Empty if it is not mutable.
    Storages storages;
  };

  /// The most optimistic slots for the values on the first edge.
  std::vector<Slot> slotsFor(const Values &values) {
    std::vector<Slot> made;
    for (const Value &value : values) {
      Slot &slot = made.emplace_back(Slot{.allocatedInside = memory.newId()});
      const auto *reference = value.as<Reference>();
      if (reference && !value.isOptional() && atEntry.cells.contains(reference->cell)) {
        slot.invariant = *reference;
        slot.storages = memory.storagesOf(value);
      }
    }
    return made;
  }

  /// The storages of `value`, by ids that mean the same in every build. One that the regions
  /// allocate has a new id each time, so it goes by the slots that it leaves in, among `passed`.
  Storages stableStoragesOf(const Value &value, const Values &passed) const {
    const Storages all = memory.storagesOf(value);
    const Storages inside(all.lower_bound(firstInnerId), all.end());
    Storages stable(all.begin(), all.lower_bound(firstInnerId));
    for (auto [slot, other] : llvm::zip_equal(*slots, passed))
      if (mayAlias(inside, memory.storagesOf(other)))
        stable.insert(slot.allocatedInside);
    return stable;
  }

  /// Widens the slots to admit `passed`. Returns whether that changed any.
  bool recordSlots(const Values &passed) {
    bool changed = false;
    for (auto [slot, value] : llvm::zip_equal(*slots, passed)) {
      const auto *reference = value.isOptional() ? nullptr : value.as<Reference>();
      if (slot.invariant && (!reference || *reference != *slot.invariant)) {
        slot.invariant.reset();
        changed = true;
      }
      changed |= llvm::set_union(slot.storages, stableStoragesOf(value, passed));
    }
    return changed;
  }

  /// Notes the cells that were written or clobbered since the entry. Returns whether that is news.
  bool recordWrites(const Values &passed) {
    bool changed = false;
    for (const auto &[id, before] : atEntry.cells) {
      const Cell &now = memory.cells.at(id);
      if (now.clobberedBy != before.clobberedBy)
        changed |= clobbered.emplace(id, now.clobberedBy).second;
      if (now.writes != before.writes) {
        changed |= !written.contains(id);
        changed |= llvm::set_union(written[id], stableStoragesOf(Reference{id}, passed));
      }
    }
    return changed;
  }

  Memory &memory;
  const Memory atEntry;
  const int firstInnerId = *memory.nextId;
  /// Whether this build has made an edge from what is known so far. Until then, to learn more
  /// needs no new start.
  bool isInUse = false;

  /// Known from the first edge on.
  std::optional<std::vector<Slot>> slots;
  /// By cell: the storages that it may lie in afterwards, and the place of the clobbering write.
  std::map<int, Storages> written;
  std::map<int, std::string> clobbered;
};

Values Memory::branch(Scalar condition, llvm::function_ref<Values()> ifTrue,
                      llvm::function_ref<Values()> ifFalse) {
  RegionEffects effects(*this);
  auto buildSide = [&](llvm::function_ref<Values()> side) {
    effects.restoreEntry();
    return effects.toPlain(side());
  };
  return effects.buildToFixedPoint([&] {
    return branchValues(
        condition, [&] { return buildSide(ifTrue); }, [&] { return buildSide(ifFalse); });
  });
}

Values Memory::loop(const Values &initial, llvm::function_ref<Scalar(const Values &)> test,
                    llvm::function_ref<Values(const Values &)> step) {
  RegionEffects effects(*this);
  auto buildTest = [&](const Values &state) { return test(effects.fromPlain(state)); };
  auto buildStep = [&](const Values &state) {
    return effects.toPlain(step(effects.fromPlain(state)));
  };
  return effects.buildToFixedPoint(
      [&] { return loopValues(effects.toPlain(initial), buildTest, buildStep); });
}

} // namespace pliant::torch
