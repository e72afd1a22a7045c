//===- Operands.cpp - What the op families ask of shapes and operands -----===//
#include "compiler/builder/core/Operands.h"

#include "compiler/builder/core/Views.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant {

Tensor requireRank(const Tensor &x, int64_t rank, llvm::StringRef what) {
  if (x.rank() != rank)
    invalid("{0} must have rank {1}, but is {2}", what, rank, x.str());
  return x;
}

Tensor requireMinRank(const Tensor &x, int64_t rank, llvm::StringRef what) {
  if (x.rank() < rank)
    invalid("{0} must have rank {1} or more, but is {2}", what, rank, x.str());
  return x;
}

Tensor requireFloats(const Tensor &x, llvm::StringRef what) {
  if (!isFloat(x.dtype()))
    invalid("{0} must hold floats, but is {1}", what, x.str());
  return x;
}

Tensor requireIntegers(const Tensor &x, llvm::StringRef what) {
  if (!isInteger(x.dtype()))
    invalid("{0} must hold integers, but is {1}", what, x.str());
  return x;
}

DType atLeastF32(DType dtype) {
  return isFloat(dtype) && bitWidth(dtype) < 32 ? DType::F32 : dtype;
}

Scalar requireFloat(Scalar x) {
  if (!isFloat(x.dtype()))
    invalid("the operand must be a float, but it is {0}", nameOf(x.dtype()));
  return x;
}

Scalar requireDivisor(Scalar x) {
  if (!isFloat(x.dtype()))
    check(notEqual(x, 0), "integer division by zero");
  return x;
}

Shape requireSizes(llvm::ArrayRef<Size> sizes) {
  return llvm::map_to_vector<4>(sizes, [](const Size &size) {
    return requireSize(size, "a shape cannot have a size of {0}");
  });
}

Size divideEvenly(const Size &whole, const Size &parts, const std::string &message) {
  Size quotient = floorDiv(whole, parts);
  check(equal(quotient * parts, whole), message, {whole, parts});
  return quotient;
}

Size selectSize(Scalar condition, const Size &ifTrue, const Size &ifFalse) {
  if (ifTrue == ifFalse)
    return ifTrue;
  if (std::optional<int64_t> known = condition.knownInteger())
    return *known ? ifTrue : ifFalse;
  return select(condition, ifTrue, ifFalse).size();
}

std::optional<Axes> constantsOf(llvm::ArrayRef<Size> sizes) {
  Axes values;
  for (const Size &size : sizes) {
    std::optional<int64_t> value = size.constant();
    if (!value)
      return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

Sizes replaced(llvm::ArrayRef<Size> sizes, int64_t axis, const Size &size) {
  return joined({sizes.take_front(axis), size, sizes.drop_front(axis + 1)});
}

Sizes inserted(llvm::ArrayRef<Size> sizes, int64_t axis, const Size &size) {
  return joined({sizes.take_front(axis), size, sizes.drop_front(axis)});
}

Sizes erased(llvm::ArrayRef<Size> sizes, int64_t axis) {
  return joined({sizes.take_front(axis), sizes.drop_front(axis + 1)});
}

Sizes joined(std::initializer_list<llvm::ArrayRef<Size>> parts) {
  Sizes all;
  for (llvm::ArrayRef<Size> part : parts)
    llvm::append_range(all, part);
  return all;
}

Sizes firstOf(llvm::ArrayRef<Size> sizes, int64_t count) { return Sizes(sizes.take_front(count)); }
Sizes after(llvm::ArrayRef<Size> sizes, int64_t count) { return Sizes(sizes.drop_front(count)); }

Index unflatten(const Size &position, llvm::ArrayRef<Size> shape) {
  Index index(shape.size());
  Size rest = position;
  for (size_t axis = shape.size(); axis-- > 0;) {
    index[axis] = axis == 0 ? rest : mod(rest, shape[axis]);
    rest = floorDiv(rest, shape[axis]);
  }
  return index;
}

Tensor flattened(const Tensor &x) { return reshape(x, {x.count()}); }

} // namespace pliant
