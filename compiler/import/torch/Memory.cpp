//===- Memory.cpp - Mutable tensors and lists, as plain values ------------===//
#include "compiler/import/torch/Memory.h"

#include "compiler/builder/ops/AdvancedIndexing.h"

#include "llvm/ADT/SetOperations.h"
#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant::torch {

bool Memory::mayAlias(const Storages &a, const Storages &b) {
  return llvm::any_of(a, [&](int storage) { return b.contains(storage); });
}

/// `result`, made optional if `model` is, and present when that is.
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
  // The new storage has the id of its first cell.
  int id = newId();
  cell.storages.insert(id);
  cells[id] = std::move(cell);
  return presentLike(Reference{id}, value);
}

Reference Memory::addView(Reference base, View view) {
  int id = newId();
  cells[id] = {.base = base, .view = std::move(view)};
  return {id};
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
  if (!cell.clobberedBy.empty())
    unsupported("cannot tell whether this value shares memory with the one that {0} writes to; "
                "clone one of them, or use an op that is not in place",
                cell.clobberedBy);
  return presentLike(cell.base ? cell.view(read(*cell.base).tensor()) : cell.content, value);
}

Value Memory::snapshot(const Value &value) const {
  Value content = read(value);
  if (!content.is<Values>())
    return content;
  auto items = llvm::map_to_vector(content.items(), [&](const Value &x) { return snapshot(x); });
  return presentLike(Value::listOf(items), content);
}

void Memory::clobberAliases(Reference target, bool writesTensor, const std::string &place) {
  const Storages &storages = cells.at(target.cell).storages;
  for (auto &[id, other] : cells) {
    // A change to a list, such as an append, leaves every tensor as it is.
    bool couldChange = writesTensor || !other.content.is<Tensor>();
    bool isAlias = id != target.cell && mayAlias(storages, other.storages);
    if (isAlias && couldChange && other.clobberedBy.empty())
      other.clobberedBy = place;
  }
}

void Memory::write(Reference target, const Value &content, const std::string &place,
                   const Storages &shared) {
  Cell &cell = cells.at(target.cell);
  if (cell.base) {
    Tensor newBase = writeThrough(read(*cell.base).tensor(), cell.view, content.tensor());
    return write(*cell.base, newBase, place);
  }
  clobberAliases(target, content.is<Tensor>(), place);
  cell.content = content;
  llvm::set_union(cell.storages, shared);
  ++cell.writes;
}

bool Memory::differsFrom(const Memory &earlier) const {
  return llvm::any_of(earlier.cells, [&](const auto &entry) {
    const Cell &now = cells.at(entry.first);
    return now.writes != entry.second.writes || now.clobberedBy != entry.second.clobberedBy;
  });
}

} // namespace pliant::torch
