//===- Products.cpp - Matrix products -------------------------------------===//

#include "compiler/builder/ops/Products.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/PairedAxes.h"

#include "llvm/ADT/Sequence.h"

namespace pliant {

Scalar sumOfProducts(llvm::ArrayRef<Size> extents, const Tensor &a, const Tensor &b, DType dtype,
                     llvm::function_ref<Factors(const Index &)> factors) {
  DType sums = dtype;
  if (isFloat(dtype))
    sums = llvm::is_contained({a.dtype(), b.dtype(), dtype}, DType::F64) ? DType::F64 : DType::F32;
  Scalar sum = sumOver(extents, sums, [&](const Index &k) {
    auto [x, y] = factors(k);
    return cast(x, sums) * cast(y, sums);
  });
  // A 16-bit result is computed in f32 as it is, and is rounded only if it gets stored.
  bool staysWide = sums == DType::F32 && bitWidth(dtype) == 16;
  return staysWide ? Scalar(sum.value(), dtype) : cast(sum, dtype);
}

Tensor contract(const Tensor &a, const Tensor &b, const AxisPairs &contracted,
                const AxisPairs &batch, DType dtype) {
  Shape extents = pairedSizes(a, b, contracted, "contracted");
  Shape shape = pairedSizes(a, b, batch, "batch");
  ProductOperand left(a, batch.left, contracted.left), right(b, batch.right, contracted.right);
  size_t batchRank = shape.size();
  shape.append(left.free);
  shape.append(right.free);

  return generate(shape, [&](llvm::ArrayRef<Size> i) {
    return sumOfProducts(extents, a, b, dtype, [&](const Index &k) -> Factors {
      return {left.at(i.take_front(batchRank), k, i.slice(batchRank, left.free.size())),
              right.at(i.take_front(batchRank), k, i.take_back(right.free.size()))};
    });
  });
}

Tensor matmul(const Tensor &a, const Tensor &b) {
  if (a.rank() == 0 || b.rank() == 0 || a.dtype() != b.dtype())
    invalid("cannot multiply {0} by {1}", a.str(), b.str());
  AxisPairs inner{{-1}, {b.rank() == 1 ? -1 : -2}};
  if (b.rank() <= 2 || a.rank() == 1)
    return contract(a, b, inner, {}, a.dtype());

  auto leading = [](const Tensor &x) {
    return Shape(llvm::ArrayRef<Size>(x.shape()).drop_back(2));
  };
  Shape batch = broadcastShapes({leading(a), leading(b)});
  auto expanded = [&](const Tensor &x) {
    Shape shape = batch;
    shape.append({x.dim(-2), x.dim(-1)});
    return broadcastTo(x, shape);
  };
  Axes axes = llvm::to_vector<4>(llvm::seq(std::ssize(batch)));
  Tensor left = expanded(a);
  return contract(left, expanded(b), inner, {axes, axes}, a.dtype());
}

} // namespace pliant
