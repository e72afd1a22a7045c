//===- PackingOps.cpp - Small codes, packed into words --------------------===//
// A row is a stream of bits, cut into words on one side and into groups of
// digits on the other. Packing and unpacking both cut it anew.
//===----------------------------------------------------------------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/import/onnx/BlockFormats.h"
#include "compiler/import/onnx/OpTable.h"

#include "llvm/Support/CheckedArithmetic.h"

#include <bit>

namespace pliant::onnx {

namespace {

/// Each run of codes is the digits of one number, the least significant first.
struct Grouping {
  explicit Grouping(Node &node) {
    bool byBits = node.hasAttr("bits");
    if (byBits &&
        (node.hasAttr("radix") || node.hasAttr("group_size") || node.positive("bits") > 8))
      invalid("attribute 'bits' must be from 1 to 8, and excludes 'radix' and 'group_size'");
    radix = byBits ? 1 << node.positive("bits") : node.positive("radix");
    if (radix < 2 || radix > 256)
      invalid("attribute 'radix' cannot be {0}", radix);
    std::optional<int64_t> power = 1;
    for (int64_t left = byBits ? 1 : node.positive("group_size"); left > 0; --left) {
      powers.push_back(*power);
      power = llvm::checkedMul(*power, radix);
      if (!power)
        invalid("a group does not fit in 63 bits");
    }
    bits = std::bit_width(static_cast<uint64_t>(*power - 1));
  }

  Size groupsIn(const Size &codes) const { return ceilDiv(codes, powers.size()); }

  int64_t radix, bits;
  Axes powers;
};

} // namespace

/// Cuts the u64 pieces of `from` bits along `axis` into `count` pieces of `to` bits.
static Tensor recut(const Tensor &x, int64_t axis, int64_t from, int64_t to, const Size &count) {
  return generate(replaced(x.shape(), axis, count), [&](const Index &i) {
    Size start = i[axis] * to;
    Scalar bits = foldOver({ceilDiv(Size(to), from) + 1}, Scalar::integer(0, DType::U64),
                           [&](const Index &k, Scalar gathered) {
                             Size piece = floorDiv(start, from) + k[0],
                                  offset = piece * from - start;
                             Scalar value = x.atIf(piece < x.dim(axis), replaced(i, axis, piece));
                             value = value >> cast(max(-offset, 0), DType::U64);
                             return gathered | (value << cast(max(offset, 0), DType::U64));
                           });
    return bits & llvm::maxUIntN(to);
  });
}

static int64_t wordBits(DType dtype) {
  if (dtype != DType::U8 && dtype != DType::U32)
    invalid("words must be u8 or u32, but are {0}", nameOf(dtype));
  return bitWidth(dtype);
}

static Tensor pack(Node &node) {
  Grouping grouping(node);
  Tensor codes = cast(requireIntegers(node.input(0), "the codes"), DType::U64);
  int64_t axis = codes.axis(node.attr("axis", -1));
  Tensor groups = generate(
      replaced(codes.shape(), axis, grouping.groupsIn(codes.dim(axis))), [&](const Index &i) {
        Scalar number = Scalar::integer(0, DType::U64);
        for (auto [digit, power] : llvm::enumerate(grouping.powers)) {
          Size position = i[axis] * grouping.powers.size() + digit;
          number =
              number + codes.atIf(position < codes.dim(axis), replaced(i, axis, position)) * power;
        }
        return number;
      });
  DType word = node.dtype("output_type", DType::U8);
  Size count = ceilDiv(groups.dim(axis) * grouping.bits, wordBits(word));
  return cast(recut(groups, axis, grouping.bits, wordBits(word), count), word);
}

static Tensor unpack(Node &node) {
  Grouping grouping(node);
  Tensor words = node.input(0);
  int64_t axis = words.axis(node.attr("axis", -1)), bits = wordBits(words.dtype());
  Size count = node.count(1), groupCount = grouping.groupsIn(count);
  Size needed = ceilDiv(groupCount * grouping.bits, bits);
  check(equal(words.dim(axis), needed), "{0} codes take {1} words, but there are {2}",
        {count, needed, words.dim(axis)});
  Tensor groups = recut(cast(words, DType::U64), axis, bits, grouping.bits, groupCount);
  Tensor powers = cast(vectorOf(sizesOf(grouping.powers)), DType::U64);
  return generate(replaced(words.shape(), axis, count), [&](const Index &i) {
    Scalar number = groups.at(replaced(i, axis, floorDiv(i[axis], powers.dim(0))));
    return cast(number / powers.at({mod(i[axis], powers.dim(0))}) % grouping.radix, DType::U8);
  });
}

static Tensor dequantizePacked(Node &node) {
  Tensor values = decodeBlocks(node.input(0), node.attr<std::string>("format"),
                               requireSizes(sizesOf(node.attr<Axes>("shape"))));
  return cast(values, node.dtype("output_dtype", DType::F32));
}

Ops packingOps() {
  return {
      {"Pack", SinceOpset{29}, pack},
      {"Unpack", SinceOpset{29}, unpack},
      {"DequantizePacked", SinceOpset{29}, dequantizePacked},
  };
}

} // namespace pliant::onnx
