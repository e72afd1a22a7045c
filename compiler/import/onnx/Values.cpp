//===- Values.cpp - Tensors, sequences and optionals ----------------------===//
#include "compiler/import/onnx/Values.h"

#include "compiler/import/Crossing.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant::onnx {

Value Value::optional(Scalar present) const {
  Value result = *this;
  result.presence = present;
  return result;
}

Tensor Value::tensor() const {
  if (isSequence())
    invalid("expected a tensor, but found {0}", str());
  if (isOptional())
    check(presence, "the optional is empty");
  return std::get<Tensor>(content);
}

Sequence Value::sequence() const {
  if (!isSequence())
    invalid("expected a sequence, but found {0}", str());
  if (isOptional())
    check(presence, "the optional is empty");
  return std::get<Sequence>(content);
}

std::string Value::str() const {
  if (!exists())
    return "nothing";
  std::string text = isSequence()
                         ? "a sequence of " + std::string(nameOf(unwrapped().sequence().dtype()))
                         : unwrapped().tensor().str();
  return isOptional() ? "optionally " + text : text;
}

Layout Layout::of(const Value &value) {
  Layout layout{.isSequence = value.isSequence()};
  layout.widen(value);
  return layout;
}

Layout Layout::of(const ValueSignature &signature) {
  std::optional<int64_t> rank = std::ssize(signature.shape);
  return {signature.isSequence, signature.isOptional, signature.hasAnyRank() ? std::nullopt : rank,
          signature.hasAnyRank()};
}

bool Layout::widen(const Value &value) {
  if (!value.exists() || value.isSequence() != isSequence)
    invalid("expected {0}, but found {1}", isSequence ? "a sequence" : "a tensor", value.str());
  bool changed = value.isOptional() && !isOptional;
  isOptional |= value.isOptional();

  if (!isSequence || hasAnyRank)
    return changed;

  Sequence sequence = value.unwrapped().sequence();
  std::optional<int64_t> rank = sequence.itemRank();
  hasAnyRank = sequence.hasAnyRank() || (rank && itemRank && rank != itemRank);
  if (!hasAnyRank && (!rank || itemRank))
    return changed;
  itemRank = hasAnyRank ? std::nullopt : rank;
  return true;
}

void Layout::appendTensors(const Value &value, Tensors &tensors) const {
  if (isOptional)
    tensors.push_back(full({}, value.isPresent()));
  Value content = isOptional ? value.unwrapped() : value;
  if (isSequence) {
    Sequence::Packed packed = content.sequence().pack(itemRank);
    tensors.append({packed.elements, packed.table});
  } else {
    tensors.push_back(content.tensor());
  }
}

Value Layout::takeValue(llvm::ArrayRef<Tensor> &tensors) const {
  Scalar present = isOptional ? tensors.consume_front().item() : Scalar();
  Tensor first = tensors.consume_front();
  if (!isSequence)
    return Value(first).optional(present);
  Tensor table = tensors.consume_front();
  Sequence sequence =
      itemRank || hasAnyRank ? Sequence({first, table, hasAnyRank}) : Sequence(first.dtype(), {});
  return Value(sequence).optional(present);
}

namespace {

/// The layouts in which values enter and leave a region.
class Crossing {
public:
  Tensors toTensors(const Values &values) {
    if (layouts.empty())
      layouts = llvm::map_to_vector(values, [](const Value &value) { return Layout::of(value); });
    if (layouts.size() != values.size())
      invalid("expected {0} values, but found {1}", layouts.size(), values.size());
    bool widened = false;
    for (auto [layout, value] : llvm::zip(layouts, values))
      widened |= layout.widen(value);
    if (widened)
      throw Widened();

    Tensors tensors;
    for (auto [layout, value] : llvm::zip(layouts, values))
      layout.appendTensors(value, tensors);
    return tensors;
  }

  Values toValues(llvm::ArrayRef<Tensor> tensors) const {
    Values values;
    for (const Layout &layout : layouts)
      values.push_back(layout.takeValue(tensors));
    return values;
  }

private:
  llvm::SmallVector<Layout> layouts;
};

} // namespace

Values branchValues(Scalar condition, llvm::function_ref<Values()> ifTrue,
                    llvm::function_ref<Values()> ifFalse) {
  return branchAcross<Crossing>(condition, ifTrue, ifFalse);
}

Values loopValues(const Values &initial, TripTest test, TripBody body) {
  return countedLoopAcross<Crossing>(initial, test, body);
}

} // namespace pliant::onnx
