//===- CreationOps.cpp - New tensors, copies and conversions --------------===//
// Layouts, devices and memory formats are left aside: they change no element.
//===----------------------------------------------------------------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Indexing.h"
#include "compiler/builder/ops/LinearAlgebra.h"
#include "compiler/import/torch/OpTable.h"
#include "compiler/import/torch/Promotion.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant::torch {

using Maker = Tensor (*)(llvm::ArrayRef<Size>, DType);

static Tensor ones(llvm::ArrayRef<Size> shape, DType dtype) {
  return full(shape, Scalar::integer(1, dtype));
}
/// `zeros(size, dtype)`, `zeros_like(self, dtype)` and `new_zeros(self, size, dtype)`.
static Import ofSize(Maker make, size_t dtypeAt = 1) {
  return [=](Call &call) { return make(call.shape(0), call.dtype(dtypeAt, DType::F32)); };
}
static Import likeSelf(Maker make) {
  return [=](Call &call) {
    return make(call.tensor(0).shape(), call.dtype(1, call.tensor(0).dtype()));
  };
}
static Import newOfSize(Maker make, size_t dtypeAt = 2) {
  return
      [=](Call &call) { return make(call.shape(1), call.dtype(dtypeAt, call.tensor(0).dtype())); };
}

/// The value is argument `index`, and the dtype follows it.
static Tensor filled(const Shape &shape, Call &call, size_t index, DType fallback) {
  return full(shape, convert(call.number(index), call.dtype(index + 1, fallback)));
}

/// From a number, or nested lists of them.
static Tensor fromNumbers(const Value &data, std::optional<DType> dtype) {
  Shape shape;
  Values level{data};
  while (!level.empty() && level.front().is<Values>()) {
    shape.push_back(level.front().items().size());
    Values next;
    for (const Value &list : level) {
      requireEqual(list.items().size(), shape.back(), "the lists have lengths {0} and {1}");
      llvm::append_range(next, list.items());
    }
    level = std::move(next);
  }
  DType chosen = dtype.value_or(level.empty() ? DType::F32 : resultType(level));
  auto elements =
      llvm::map_to_vector(level, [&](const Value &item) { return convert(item.number(), chosen); });
  return reshape(vectorOf(elements, chosen), shape);
}

static Tensor tensorOfData(Call &call) {
  return fromNumbers(call.value(0), call.has(1) ? std::optional(call.dtype(1)) : std::nullopt);
}

/// `count` is how many of start, end and step the overload has.
static Import range(size_t count) {
  return [=](Call &call) {
    Values bounds{count > 1 ? call.value(0) : Size(0), call.value(count > 1),
                  count > 2 ? call.value(2) : Size(1)};
    DType dtype = call.dtype(count, totalFor(resultType(bounds)));
    DType exact = isFloat(resultType(bounds)) ? DType::F64 : DType::I64;
    auto bound = [&](size_t index) { return cast(bounds[index].number(), exact); };
    Tensor values = arange(bound(0), bound(1), bound(2));
    // For integers, fractions count toward the length, and are then dropped from start and step.
    if (isFloat(exact) && !isFloat(dtype))
      values = iota(values.shape(), 0, exact) * trunc(bound(2)) + trunc(bound(0));
    return convert(values, dtype);
  };
}

/// `eye(n, dtype)` and `eye(n, m, dtype)`.
static Import identity(size_t columnsAt) {
  return [=](Call &call) {
    Size rows = call.count(0), columns = call.count(columnsAt);
    return eye(rows, columns, call.dtype(columnsAt + 1, DType::F32));
  };
}

static Import convertTo(size_t dtypeAt) {
  return [=](Call &call) {
    return convert(call.tensor(0), call.dtype(dtypeAt, call.tensor(0).dtype()));
  };
}

/// If the two widths differ, the last axis takes up the difference.
static Array viewAsDType(Call &call) {
  auto stored = [](DType dtype) { return dtype == DType::Bool ? DType::U8 : dtype; };
  Array x = cast(call.array(0), stored(call.array(0).dtype()));
  DType dtype = call.dtypeOrComplex(1);
  Shape shape = x.shape();
  if (int from = byteWidth(x.dtype()), to = byteWidth(dtype); from != to) {
    Size bytes = requireMinRank(x.real, 1, "a tensor that changes its width").dim(-1) * from;
    shape.back() = divideEvenly(bytes, to, "rows of {0} bytes do not make elements of {1}");
  }
  return cast(repack(x, shape, stored(dtype)), dtype);
}

static Tensor copyInto(Call &call) {
  return broadcastTo(asTensor(call.value(1), call.tensor(0).dtype()), call.tensor(0).shape());
}

Ops creationOps() {
  auto self = [](Call &call) { return call.tensor(0); };
  return {
      {"zeros empty.memory_format", ofSize(zeros)},
      {"zeros_like empty_like", likeSelf(zeros)},
      {"new_zeros new_empty", newOfSize(zeros)},
      {"empty_strided empty_permuted", ofSize(zeros, 2)},
      {"new_empty_strided", newOfSize(zeros, 3)},
      {"ones", ofSize(ones)},
      {"ones_like", likeSelf(ones)},
      {"new_ones", newOfSize(ones)},
      {"full",
       [](Call &call) { return filled(call.shape(0), call, 1, resultType(call.value(1))); }},
      {"full_like",
       [](Call &call) { return filled(call.tensor(0).shape(), call, 1, call.tensor(0).dtype()); }},
      {"new_full",
       [](Call &call) { return filled(call.shape(1), call, 2, call.tensor(0).dtype()); }},
      {"scalar_tensor", [](Call &call) { return filled({}, call, 0, DType::F32); }},
      {"prim.NumToTensor.Scalar", [](Call &call) { return full({}, call.number(0)); }},
      {"tensor tensor.int tensor.float tensor.bool", tensorOfData},
      {"_shape_as_tensor", [](Call &call) { return vectorOf(call.tensor(0).shape()); }},
      {"arange", range(1)},
      {"arange.start", range(2)},
      {"arange.start_step", range(3)},
      {"prims.iota",
       [](Call &call) {
         return generate(call.shape(0), [&](const Index &i) {
           return cast(call.size(1) + i[0] * call.size(2), call.dtype(3));
         });
       }},
      {"eye", identity(0)},
      {"eye.m", identity(1)},
      {"clone lift_fresh_copy", self},
      {"alias detach lift_fresh prims.view_of", self, Aliasing::View},
      {"contiguous cpu resolve_conj resolve_neg", self, Aliasing::Unknown},
      {"_to_copy prims.convert_element_type", convertTo(1)},
      {"to.dtype to.dtype_layout", convertTo(1), Aliasing::Unknown},
      {"to.device to.prim_Device", convertTo(2), Aliasing::Unknown},
      {"to.other type_as",
       [](Call &call) { return convert(call.tensor(0), call.tensor(1).dtype()); },
       Aliasing::Unknown},
      {"view.dtype", viewAsDType, Aliasing::Unknown},
      {"copy fill.Scalar fill.Tensor", copyInto},
      {"zero", [](Call &call) { return zeros(call.tensor(0).shape(), call.tensor(0).dtype()); }},
  };
}

} // namespace pliant::torch
