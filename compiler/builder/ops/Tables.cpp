//===- Tables.cpp - Constants from lists, and searches in them ------------===//
#include "compiler/builder/ops/Tables.h"

#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Ranking.h"
#include "compiler/builder/ops/Sorting.h"

namespace pliant {

/// A constant of the low bytes of each number.
template <typename Number>
static Tensor tableOf(llvm::ArrayRef<Number> numbers, llvm::ArrayRef<int64_t> shape, DType dtype) {
  std::string bytes;
  for (const Number &number : numbers)
    bytes.append(reinterpret_cast<const char *>(&number), byteWidth(dtype));
  return constant(dtype, shape, Bytes::owning(std::move(bytes)));
}

Tensor floatTable(llvm::ArrayRef<double> numbers, llvm::ArrayRef<int64_t> shape, DType dtype) {
  if (dtype == DType::F64)
    return tableOf(numbers, shape, dtype);
  assert(dtype == DType::F32);
  return tableOf<float>(std::vector<float>(numbers.begin(), numbers.end()), shape, dtype);
}

Tensor integerTable(llvm::ArrayRef<int64_t> numbers, llvm::ArrayRef<int64_t> shape, DType dtype) {
  return tableOf(numbers, shape, dtype);
}

Size bisect(const Size &length, llvm::function_ref<Scalar(const Size &)> isPast) {
  const auto isOpen = [](const Scalars &range) { return range[0] < range[1]; };
  const auto halve = [&](const Scalars &range) {
    const Size middle = floorDiv(range[0].size() + range[1].size(), 2);
    const Scalar past = isPast(middle);
    return Scalars{select(past, range[0], middle + 1), select(past, middle, range[1])};
  };
  return whileTrue({Size(0), length}, isOpen, halve).front().size();
}

Tensor lookUp(const Tensor &x, const Tensor &keys, const Tensor &values, Scalar otherwise) {
  if (x.dtype() != keys.dtype())
    invalid("the input is {0}, but the keys are {1}", x.str(), keys.str());
  const Size count = requireRank(keys, 1, "the keys").dim(0);
  const Tensor paired = requireShape(values, {count}, "the values");
  const Ranked sorted = sort(keys, 0, Extremum::Smallest);
  const auto keyOf = [](Scalar number) { return sortKeyOf(number, Extremum::Smallest); };

  const auto find = [&](const Index &i, llvm::ArrayRef<Buffer> out) {
    const Scalar wanted = keyOf(x.at(i));
    const Size last =
        bisect(count, [&](const Size &k) { return keyOf(sorted.values.at(k)) > wanted; }) - 1;
    when((last >= 0) & equal(keyOf(sorted.values.atIf(last >= 0, last)), wanted),
         [&] { out[0].write(i, paired.at(sorted.positions.at(last).size())); });
  };
  return update({full(x.shape(), otherwise)}, x.shape(), find).front();
}

} // namespace pliant
