//===- NumberOps.cpp - Python's numbers, and questions about values -------===//
#include "compiler/builder/ops/Special.h"
#include "compiler/import/torch/OpTable.h"
#include "compiler/import/torch/Promotion.h"

#include <cmath>

namespace pliant::torch {

static Scalar asFloat(Scalar x) { return cast(x, DType::F64); }

/// Bools count as integers, and an integer beside a float as a float.
static Import arithmetic(Scalar (*function)(Scalar, Scalar)) {
  return [=](Call &call) {
    Scalar a = call.number(0), b = call.number(1);
    DType dtype = promote(promote(a.dtype(), b.dtype()), DType::I64);
    return function(cast(a, dtype), cast(b, dtype));
  };
}

static Import logic(Scalar (*function)(Scalar, Scalar)) {
  return [=](Call &call) {
    Scalar a = call.number(0), b = call.number(1);
    DType dtype = promote(a.dtype(), b.dtype());
    return function(cast(a, dtype), cast(b, dtype));
  };
}

static Import onFloat(Scalar (*function)(Scalar)) {
  return [=](Call &call) { return function(asFloat(call.number(0))); };
}

static Import toInteger(Scalar (*rounding)(Scalar)) {
  return [=](Call &call) { return cast(rounding(call.number(0)), DType::I64); };
}

/// Python's `round(x, digits)`, which rounds the exact value: 2.675 is a little less than it reads.
static Scalar roundToDigits(Call &call) {
  constexpr int64_t kMostExactDigits = 22;
  int64_t digits = call.integer(1);
  if (digits < -kMostExactDigits || digits > kMostExactDigits)
    unsupported("cannot round to {0} digits", digits);
  Scalar x = asFloat(call.number(0)), scale = std::pow(10.0, std::abs(digits));
  Scalar scaled = digits < 0 ? x / scale : x * scale;
  Scalar lost = digits < 0 ? fma(-scaled, scale, x) : fma(x, scale, -scaled);
  Scalar isFalseTie = equal(scaled - floor(scaled), 0.5) & notEqual(lost, 0);
  Scalar whole = select(isFalseTie, scaled + copySign(0.5, lost), roundEven(scaled));
  return cast(digits < 0 ? whole * scale : whole / scale, call.number(0).dtype());
}

static Scalar divisor(Scalar b) {
  check(notEqual(b, 0), "division by zero");
  return b;
}

// The size algebra follows the quotients of integers.
static Scalar quotient(Scalar a, Scalar b) {
  return isFloat(a.dtype()) ? floorDiv(a, divisor(b)) : floorDiv(a.size(), divisor(b).size());
}
static Scalar remainder(Scalar a, Scalar b) {
  return isFloat(a.dtype()) ? mod(a, divisor(b)) : mod(a.size(), divisor(b).size());
}

static Import extremeOfList(Scalar (*choose)(Scalar, Scalar)) {
  return [=](Call &call) {
    Sizes sizes = call.sizes(0);
    if (sizes.empty())
      invalid("the list is empty");
    return std::accumulate(sizes.begin(), sizes.end(), Scalar(sizes.front()), choose);
  };
}

static Scalar equalValues(const Value &a, const Value &b) {
  if (a.is<std::string>())
    return a.text() == b.text();
  if (!a.is<Values>()) {
    DType dtype = promote(a.number().dtype(), b.number().dtype());
    return equal(cast(a.number(), dtype), cast(b.number(), dtype));
  }
  Scalar all = a.items().size() == b.items().size();
  for (auto [x, y] : llvm::zip(a.items(), b.items()))
    all = all & equalValues(x, y);
  return all;
}

static Scalar areEqual(Call &call) { return equalValues(call.value(0), call.value(1)); }

static Scalar contains(Call &call) {
  Scalar any = false;
  for (const Value &item : call.value(0).items())
    any = any | equalValues(item, call.value(1));
  return any;
}

static Scalar areIdentical(Call &call) {
  const Value &a = call.value(0), &b = call.value(1);
  if (a.is<None>() || b.is<None>())
    return ~(a.is<None>() ? b : a).isPresent();
  if (!a.is<Scalar>() || a.isOptional() || b.isOptional())
    unsupported("'is' can compare only with None, True and False");
  return equalValues(a, b);
}

static Size rangeLength(Call &call) {
  Size step = divisor(call.number(2)).size();
  return max(-floorDiv(call.size(0) - call.size(1), step), 0);
}

/// Every tensor is dense and row-major.
static Size stride(Call &call) {
  Tensor x = call.tensor(0);
  Size step = 1;
  for (int64_t axis = x.axis(call.integer(1)) + 1; axis < x.rank(); ++axis)
    step = step * max(x.dim(axis), 1);
  return step;
}

/// Only messages are made of strings, so a number that is not yet known shows as its formula.
static std::string shown(const Value &value) {
  return value.is<std::string>() ? value.text() : value.str();
}

static Value format(Call &call) {
  std::string text;
  llvm::StringRef rest = call.value(0).text();
  for (const Value &value : call.values().drop_front()) {
    auto [before, behind] = rest.split("{}");
    text += before.str() + shown(value);
    rest = behind;
  }
  return text + rest.str();
}

static Results assertion(Call &call) {
  check(cast(call.number(0), DType::Bool),
        call.has(1) ? verbatim(call.value(1).text()) : "an assertion failed");
  return {};
}

static Results constrainRange(Call &call) {
  Size size = call.size(0);
  // As for an input, a lower bound of 2 is only an assumption of the tracer.
  if (call.has(1) && call.integer(1) > 2)
    check(size >= call.number(1), "{0} is below its lower bound of {1}", {size, call.size(1)});
  if (call.has(2))
    check(size <= call.number(2), "{0} is above its upper bound of {1}", {size, call.size(2)});
  return {};
}

static Results raise(Call &call) { invalid("{0}", shown(call.value(0))); }

Ops numberOps() {
  return {
      {"add add.int add.float add.float_int add.int_float", arithmetic(operator+)},
      {"sub sub.int sub.float sub.float_int sub.int_float", arithmetic(operator-)},
      {"mul mul.int mul.float mul.float_int mul.int_float", arithmetic(operator*)},
      {"div div.int div.float",
       arithmetic([](Scalar a, Scalar b) { return asFloat(a) / asFloat(divisor(b)); })},
      {"floordiv floordiv.int floordiv.float", arithmetic(quotient)},
      // torch-mlir writes Python's % as fmod.int.
      {"remainder remainder.int remainder.float fmod.int", arithmetic(remainder)},
      {"pow.int_to_int", arithmetic(pow)},
      {"pow.int pow.float pow.int_float pow.float_int",
       arithmetic([](Scalar a, Scalar b) { return pow(asFloat(a), asFloat(b)); })},
      {"prim.min prim.min.int prim.min.float", arithmetic(min)},
      {"prim.max prim.max.int prim.max.float", arithmetic(max)},
      {"prim.min.self_int", extremeOfList(min)},
      {"prim.max.self_int", extremeOfList(max)},
      {"__lshift__.int", arithmetic(operator<<)},
      {"__rshift__.int", arithmetic(operator>>)},
      {"neg.int neg.float", [](Call &call) { return -call.number(0); }},
      {"prim.abs.Scalar prim.abs.int prim.abs.float",
       [](Call &call) { return abs(call.number(0)); }},
      {"sqrt.int sqrt.float", onFloat(sqrt)},
      {"log.int log.float", onFloat(log)},
      {"log2.float", onFloat(log2)},
      {"sin.float", onFloat(sin)},
      {"cos.float", onFloat(cos)},
      {"tan.float", onFloat(tan)},
      {"asin.float", onFloat(asin)},
      {"acos.float", onFloat(acos)},
      {"atan.float", onFloat(atan)},
      {"sinh.float", onFloat(sinh)},
      {"cosh.float", onFloat(cosh)},
      {"tanh.float", onFloat(tanh)},
      {"round.float", onFloat(roundEven)},
      {"round.Scalar",
       [](Call &call) {
         return call.has(1) ? roundToDigits(call) : cast(roundEven(call.number(0)), DType::I64);
       }},
      {"ceil.float ceil.Scalar", toInteger(ceil)},
      {"floor.float floor.Scalar", toInteger(floor)},

      {"eq eq.int eq.float eq.float_int eq.int_float eq.bool eq.str eq.device eq.int_list",
       areEqual},
      {"ne ne.int ne.float ne.float_int ne.int_float ne.bool ne.str ne.int_list",
       [](Call &call) { return ~areEqual(call); }},
      {"lt lt.int lt.float lt.float_int lt.int_float", arithmetic(operator<)},
      {"le le.int le.float le.float_int le.int_float", arithmetic(operator<=)},
      {"gt gt.int gt.float gt.float_int gt.int_float", arithmetic(operator>)},
      {"ge ge.int ge.float ge.float_int ge.int_float", arithmetic(operator>=)},
      {"__and__.bool __and__.int", logic(operator&)},
      {"__or__.bool __or__.int", logic(operator|)},
      {"__xor__.bool __xor__.int", logic(operator^)},
      {"__not__", [](Call &call) { return ~cast(call.number(0), DType::Bool); }},
      {"__is__", areIdentical, Aliasing::Items},
      {"__isnot__", [](Call &call) { return ~areIdentical(call); }, Aliasing::Items},
      {"__contains__.int_list __contains__.str_list", contains},
      {"__range_length", rangeLength},
      {"__derive_index", [](Call &call) { return call.size(1) + call.size(0) * call.size(2); }},

      {"item _local_scalar_dense ScalarImplicit", [](Call &call) { return call.number(0); }},
      {"Int.Tensor Int.Scalar Int.float Int.bool IntImplicit", toInteger(trunc)},
      {"Float.Tensor Float.Scalar Float.int FloatImplicit",
       [](Call &call) { return asFloat(call.number(0)); }},
      {"Bool.Tensor Bool.int Bool.float is_nonzero",
       [](Call &call) { return cast(call.number(0), DType::Bool); }},

      {"size", [](Call &call) { return Value::listOf(call.tensor(0).shape()); }},
      {"size.int sym_size.int", [](Call &call) { return call.array(0).dim(call.integer(1)); }},
      {"len.Tensor", [](Call &call) { return call.tensor(0).dim(0); }},
      {"dim", [](Call &call) { return Size(call.tensor(0).rank()); }},
      {"numel sym_numel", [](Call &call) { return call.tensor(0).count(); }},
      {"stride.int sym_stride.int", stride},
      {"sym_storage_offset prim.layout", [](Call &) { return Size(0); }},
      {"sym_is_contiguous", [](Call &call) { return Scalar(!call.flag(1)); }},
      {"is_floating_point", [](Call &call) { return Scalar(isFloat(call.tensor(0).dtype())); }},
      {"prim.dtype", [](Call &call) { return Size(codeOf(call.tensor(0).dtype())); }},
      {"prim.device", [](Call &) { return Value("cpu"); }},

      {"format", format},
      {"str", [](Call &call) { return Value(shown(call.value(0))); }},
      {"add.str", [](Call &call) { return Value(call.value(0).text() + call.value(1).text()); }},
      {"_assert_scalar _assert_async _assert_async.msg", assertion},
      {"sym_constrain_range sym_constrain_range_for_size", constrainRange},
      {"_assert_tensor_metadata", [](Call &) { return Results(); }},
      {"prim.RaiseException", raise},
      {"prim.Uninitialized", [](Call &) { return Value(Uninitialized()); }},
  };
}

} // namespace pliant::torch
