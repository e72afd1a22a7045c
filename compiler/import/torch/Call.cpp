//===- Call.cpp - One use of an ATen operator, as its import sees it ------===//
#include "compiler/import/torch/Call.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace pliant::torch {

using enum DType;
static constexpr auto kScalarTypes = std::to_array<std::pair<int64_t, DType>>({
    {0, U8},          {1, I8},    {2, I16},     {3, I32},       {4, I64},
    {5, F16},         {6, F32},   {7, F64},     {9, C64},       {10, C128},
    {11, Bool},       {15, BF16}, {23, F8E5M2}, {24, F8E4M3FN}, {25, F8E5M2FNUZ},
    {26, F8E4M3FNUZ}, {27, U16},  {28, U32},    {29, U64},      {44, F8E8M0FNU},
});

int64_t codeOf(DType dtype) {
  for (auto [code, candidate] : kScalarTypes)
    if (candidate == dtype)
      return code;
  unsupported("PyTorch has no dtype {0}", nameOf(dtype));
}

DType Call::dtype(size_t index) const {
  if (isComplex(dtypeOrComplex(index)))
    unsupported("complex tensors are not supported here");
  return dtypeOrComplex(index);
}

DType Call::dtypeOrComplex(size_t index) const {
  for (auto [code, candidate] : kScalarTypes)
    if (code == integer(index))
      return candidate;
  unsupported("the dtype with the code {0} is not supported", integer(index));
}

Call Call::on(const Value &argument, size_t index) const {
  Call other = *this;
  other.arguments.resize(std::max(arguments.size(), index + 1));
  other.arguments[index] = argument;
  return other;
}

const Value &Call::value(size_t index) const {
  static const Value kNone;
  return index < arguments.size() ? arguments[index] : kNone;
}

Tensors Call::tensors(size_t index) const {
  return llvm::map_to_vector<4>(value(index).items(), std::mem_fn(&Value::tensor));
}

Sizes Call::sizes(size_t index) const {
  if (value(index).is<Scalar>())
    return {size(index)};
  return llvm::map_to_vector<4>(value(index).items(),
                                [](const Value &item) { return item.number().size(); });
}

Sizes Call::sizes(size_t index, size_t count) const {
  Sizes given = sizes(index);
  if (given.size() != 1 && given.size() != count)
    invalid("argument {0} has {1} values, but needs {2}", index, given.size(), count);
  return given.size() == 1 ? Sizes(count, given.front()) : given;
}

static Size requireValid(const Size &size) {
  return requireSize(size, "a tensor cannot have a size of {0}");
}

Size Call::count(size_t index) const { return requireValid(size(index)); }

Shape Call::shape(size_t index) const { return llvm::map_to_vector<4>(sizes(index), requireValid); }

template <typename Number>
static Number requireKnown(std::optional<Number> known, size_t index) {
  if (!known)
    unsupported("argument {0} must be known at compile time", index);
  return *known;
}

int64_t Call::integer(size_t index) const {
  Scalar given = number(index);
  return requireKnown(isFloat(given.dtype()) ? given.size().constant() : given.knownInteger(),
                      index);
}

Axes Call::integers(size_t index) const {
  return llvm::map_to_vector<4>(
      sizes(index), [&](const Size &size) { return requireKnown(size.constant(), index); });
}

double Call::real(size_t index) const { return requireKnown(number(index).knownFloat(), index); }

size_t Call::chosenAmong(size_t index, llvm::ArrayRef<llvm::StringRef> spellings) const {
  size_t position = value(index).is<Scalar>()
                        ? integer(index)
                        : llvm::find(spellings, value(index).text()) - spellings.begin();
  if (position >= spellings.size())
    invalid("argument {0} is {1}, but must stand for one of {2}", index, value(index).str(),
            llvm::join(spellings, ", "));
  return position;
}

} // namespace pliant::torch
