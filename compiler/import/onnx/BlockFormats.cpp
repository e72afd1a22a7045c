//===- BlockFormats.cpp - GGUF's blocks of quantized weights --------------===//
// A format is a formula for element `j` of a block. Its numbers are the byte
// offsets that the specification of DequantizePacked gives.
//===----------------------------------------------------------------------===//
#include "compiler/import/onnx/BlockFormats.h"

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"

#include "llvm/ADT/StringExtras.h"

namespace pliant::onnx {

static Scalar real(Scalar x) { return cast(x, DType::F32); }

namespace {

/// Integers are read as i32.
struct Block {
  Scalar byte(const Size &offset) const { return cast(bytes.at({start + offset}), DType::I32); }
  Scalar signedByte(const Size &offset) const { return real(cast(byte(offset), DType::I8)); }
  Scalar word(const Size &offset) const {
    Scalar low = byte(offset);
    return low | (byte(offset + 1) << 8);
  }
  Scalar half(const Size &offset) const {
    return real(bitcast(cast(word(offset), DType::U16), DType::F16));
  }

  /// Field `j` of those that start at `offset`. Each run of `run` bytes holds consecutive fields in
  /// its bytes' lowest `bits`, then in their next `bits`, and so on.
  Scalar field(int offset, int bits, int run, const Size &j) const {
    int planes = 8 / bits;
    Scalar whole = byte(offset + floorDiv(j, run * planes) * run + mod(j, run));
    return (whole >> cast(mod(floorDiv(j, run), planes) * bits, DType::I32)) & ((1 << bits) - 1);
  }

  const Tensor &bytes;
  Size start;
};

struct Format {
  llvm::StringRef name;
  int elements, bytes;
  Scalar (*decode)(const Block &, const Size &j);
};

} // namespace

static Scalar fiveBits(const Block &b, int offset, const Size &j) {
  Scalar high = b.field(offset, 1, 1, j) << 4;
  return high | b.field(offset + 4, 4, 16, j);
}

static Scalar lookUp(llvm::ArrayRef<int> table, Scalar code) {
  Scalar value = Scalar::integer(0, DType::F32);
  for (auto [number, entry] : llvm::enumerate(table))
    value = select(equal(code, number), entry, value);
  return value;
}

static Scalar nonLinear(Scalar code) {
  return lookUp({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}, code);
}

/// Twice the value of a 4-bit float.
static Scalar doubledFP4(Scalar code) {
  return lookUp({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, code);
}

static Scalar q2k(const Block &b, const Size &j) {
  Scalar scales = b.byte(floorDiv(j, 16));
  Scalar scale = b.half(80) * real(scales & 15), minimum = b.half(82) * real(scales >> 4);
  return scale * real(b.field(16, 2, 32, j)) - minimum;
}

static Scalar q3k(const Block &b, const Size &j) {
  Size group = floorDiv(j, 16);
  Scalar scale = (b.field(96, 4, 8, group) | (b.field(104, 2, 4, group) << 4)) - 32;
  Scalar code = (b.field(32, 2, 32, j) | (b.field(0, 1, 32, j) << 2)) - 4;
  return b.half(108) * real(scale) * real(code);
}

/// Q4_K and Q5_K keep a scale and a minimum of six bits for each 32 elements.
static Scalar withSixBitScales(const Block &b, const Size &j, Scalar code) {
  Size group = floorDiv(j, 32), slot = mod(group, 4);
  auto sixBits = [&](int offset, int shift) {
    Scalar first = b.byte(offset + slot);
    Scalar later = ((b.byte(12 + slot) >> shift) & 15) | ((first >> 6) << 4);
    return real(select(group < 4, first & 63, later));
  };
  Scalar scale = b.half(0) * sixBits(4, 0), minimum = b.half(2) * sixBits(8, 4);
  return scale * real(code) - minimum;
}

static Scalar q6k(const Block &b, const Size &j) {
  Scalar code = (b.field(0, 4, 64, j) | (b.field(128, 2, 32, j) << 4)) - 32;
  return b.half(208) * b.signedByte(192 + floorDiv(j, 16)) * real(code);
}

static Scalar q8k(const Block &b, const Size &j) {
  return bitcast(b.word(0) | (b.word(2) << 16), DType::F32) * b.signedByte(4 + j);
}

static Scalar iq4xs(const Block &b, const Size &j) {
  Size group = floorDiv(j, 32);
  Scalar scale = (b.field(4, 4, 1, group) | (b.field(2, 2, 1, group) << 4)) - 32;
  return b.half(0) * real(scale) * nonLinear(b.field(8, 4, 16, j));
}

/// A byte is a fraction whose leading ternary digits are the codes. There are three runs of bytes.
static Scalar tq1(const Block &b, const Size &j) {
  Scalar fraction = 0;
  for (auto [first, offset, run] : {std::array{0, 0, 32}, {160, 32, 16}, {240, 48, 4}}) {
    Scalar power = cast(lookUp({1, 3, 9, 27, 81}, floorDiv(j - first, run)), DType::I32);
    fraction = select(j >= first, b.byte(offset + mod(j - first, run)) * power, fraction);
  }
  return b.half(52) * real((((fraction & 255) * 3) >> 8) - 1);
}

static Scalar mxfp4(const Block &b, const Size &j) {
  Scalar exponent = b.byte(0);
  Scalar halved = select(exponent < 2, 0x200000 << exponent, (exponent - 1) << 23);
  return bitcast(halved, DType::F32) * doubledFP4(b.field(1, 4, 16, j));
}

/// The scale is an 8-bit float without its sign, in which the one NaN counts as 0.
static Scalar nvfp4(const Block &b, const Size &j) {
  Scalar code = b.byte(floorDiv(j, 16)), magnitude = code & 127;
  Scalar scale = real(bitcast(cast(magnitude, DType::U8), DType::F8E4M3FN));
  scale = select(equal(code, 127), 0, select(equal(magnitude, 127), 480, scale));
  return scale / 2 * doubledFP4(b.field(4, 4, 8, j));
}

static Format formatNamed(llvm::StringRef name) {
  using B = const Block &;
  using J = const Size &;
  static const auto kFormats = std::to_array<Format>({
      {"gguf:q1_0", 128, 18,
       [](B b, J j) { return b.half(0) * real(2 * b.field(2, 1, 1, j) - 1); }},
      {"gguf:q2_0", 64, 18, [](B b, J j) { return b.half(0) * real(b.field(2, 2, 1, j) - 1); }},
      {"gguf:q4_0", 32, 18, [](B b, J j) { return b.half(0) * real(b.field(2, 4, 16, j) - 8); }},
      {"gguf:q4_1", 32, 20,
       [](B b, J j) { return b.half(0) * real(b.field(4, 4, 16, j)) + b.half(2); }},
      {"gguf:q5_0", 32, 22, [](B b, J j) { return b.half(0) * real(fiveBits(b, 2, j) - 16); }},
      {"gguf:q5_1", 32, 24,
       [](B b, J j) { return b.half(0) * real(fiveBits(b, 4, j)) + b.half(2); }},
      {"gguf:q8_0", 32, 34, [](B b, J j) { return b.half(0) * b.signedByte(2 + j); }},
      {"gguf:q8_1", 32, 36, [](B b, J j) { return b.half(0) * b.signedByte(4 + j); }},
      {"gguf:q2_k", 256, 84, q2k},
      {"gguf:q3_k", 256, 110, q3k},
      {"gguf:q4_k", 256, 144,
       [](B b, J j) { return withSixBitScales(b, j, b.field(16, 4, 32, j)); }},
      {"gguf:q5_k", 256, 176,
       [](B b, J j) {
         return withSixBitScales(b, j, b.field(48, 4, 32, j) | (b.field(16, 1, 32, j) << 4));
       }},
      {"gguf:q6_k", 256, 210, q6k},
      {"gguf:q8_k", 256, 292, q8k},
      {"gguf:iq4_nl", 32, 18, [](B b, J j) { return b.half(0) * nonLinear(b.field(2, 4, 16, j)); }},
      {"gguf:iq4_xs", 256, 136, iq4xs},
      {"gguf:tq1_0", 256, 54, tq1},
      {"gguf:tq2_0", 256, 66, [](B b, J j) { return b.half(64) * real(b.field(0, 2, 32, j) - 1); }},
      {"gguf:mxfp4", 32, 17, mxfp4},
      {"gguf:nvfp4", 64, 36, nvfp4},
  });
  const Format *found = std::ranges::find(kFormats, name, &Format::name);
  if (found == kFormats.end())
    unsupported("the format '{0}' is not supported; these are: {1}", name,
                llvm::join(llvm::map_range(kFormats, std::mem_fn(&Format::name)), ", "));
  return *found;
}

Tensor decodeBlocks(const Tensor &bytes, llvm::StringRef name, llvm::ArrayRef<Size> shape) {
  Format format = formatNamed(name);
  if (bytes.dtype() != DType::U8 || shape.empty())
    invalid("cannot decode {0} to shape {1}", bytes.str(), str(shape));
  Size perRow = divideEvenly(shape.back(), format.elements,
                             "a row of {0} does not divide into blocks of {1}");
  Size blocks = zeros(joined({shape.drop_back(), perRow}), DType::U8).count();
  Tensor checked = requireShape(bytes, {blocks * format.bytes}, "the input");
  Tensor values = generate({blocks, format.elements}, [&](const Index &i) {
    return format.decode({checked, i[0] * format.bytes}, i[1]);
  });
  return reshape(values, shape);
}

} // namespace pliant::onnx
