//===- BitGenerators.cpp - Random bits from a state that the model holds --===//

#include "compiler/builder/ops/BitGenerators.h"
#include "compiler/builder/core/Bits.h"

namespace pliant {

/// Two u32, the less significant first.
using Halves = std::array<Scalar, 2>;

static Halves halvesOf(Scalar word) {
  return {cast(word, DType::U32), cast(word >> 32, DType::U32)};
}

static Scalar wordOf(Scalar low, Scalar high) {
  return cast(low, DType::U64) | (cast(high, DType::U64) << 32);
}

static Scalars wordsOf(const Tensor &state, size_t most) {
  Scalars words = state.elements();
  if (state.dtype() != DType::U64 || words.size() < 2 || words.size() > most)
    invalid("a generator's state cannot be {0}", state.str());
  return words;
}

static Halves threefryBlock(Scalar key, Scalar counter) {
  static constexpr std::array kRotations{13, 15, 26, 6, 17, 29, 16, 24};
  const auto [first, second] = halvesOf(key);
  const std::array keys{first, second, first ^ second ^ 0x1BD11BDA};
  auto [x, y] = halvesOf(counter);
  x = x + keys[0];
  y = y + keys[1];
  for (int round = 0; round < 20; ++round) {
    const int rotation = kRotations[round % kRotations.size()];
    x = x + y;
    y = ((y << rotation) | (y >> (32 - rotation))) ^ x;
    if (round % 4 == 3) {
      const int injection = round / 4 + 1;
      x = x + keys[injection % 3];
      y = y + keys[(injection + 1) % 3] + injection;
    }
  }
  return {x, y};
}

/// One bool for each axis. A block's two halves are neighbours along the first even axis, or else
/// along the longest.
static Scalars pairedAxis(llvm::ArrayRef<Size> shape) {
  Size longest = 0;
  Scalar anyEven = false;
  for (const Size &size : shape) {
    longest = max(longest, size);
    anyEven = anyEven | equal(mod(size, 2), 0);
  }
  Scalars chosen;
  Scalar found = false;
  for (const Size &size : shape) {
    chosen.push_back(~found & select(anyEven, equal(mod(size, 2), 0), equal(size, longest)));
    found = found | chosen.back();
  }
  return chosen;
}

RandomBits threefry(const Tensor &state, llvm::ArrayRef<Size> shape, DType dtype) {
  const Scalars words = wordsOf(state, 2);
  const bool isWide = bitWidth(dtype) == 64;
  const Scalars paired = isWide ? Scalars(shape.size(), false) : pairedAxis(shape);
  Shape blocks;
  for (auto [size, isPaired] : llvm::zip_equal(shape, paired))
    blocks.push_back(select(isPaired, ceilDiv(size, 2), size).size());

  const Tensor bits = generate(shape, [&](const Index &index) {
    Index block;
    Scalar isSecond = false;
    for (auto [i, isPaired] : llvm::zip_equal(index, paired)) {
      block.push_back(select(isPaired, floorDiv(i, 2), i).size());
      isSecond = isSecond | (isPaired & equal(mod(i, 2), 1));
    }
    const auto [x, y] =
        threefryBlock(words[0], words[1] + cast(flatten(block, blocks), DType::U64));
    return fromBits(isWide ? wordOf(x, y) : select(isSecond, y, x), dtype);
  });
  return {vectorOf({words[0], words[1] + cast(product(blocks), DType::U64)}, DType::U64), bits};
}

static std::array<Scalar, 4> philoxBlock(Scalar key, Scalar low, Scalar high) {
  auto [first, second] = halvesOf(key);
  const Halves lower = halvesOf(low), upper = halvesOf(high);
  std::array x{lower[0], lower[1], upper[0], upper[1]};
  for (int round = 0; round < 10; ++round) {
    const Halves p = halvesOf(cast(x[0], DType::U64) * 0xD2511F53);
    const Halves q = halvesOf(cast(x[2], DType::U64) * 0xCD9E8D57);
    x = {q[1] ^ x[1] ^ first, q[0], p[1] ^ x[3] ^ second, p[0]};
    first = first + 0x9E3779B9;
    second = second + 0xBB67AE85;
  }
  return x;
}

RandomBits philox(const Tensor &state, llvm::ArrayRef<Size> shape, DType dtype) {
  const Scalars words = wordsOf(state, 3);
  // Without a third word, the key doubles as the counter's upper half.
  const auto counterAt = [&](const Size &block) {
    const Scalar low = words[1] + cast(block, DType::U64);
    return std::array{low, words[2 % words.size()] + cast(low < words[1], DType::U64)};
  };
  const int perBlock = bitWidth(dtype) == 64 ? 2 : 4;
  const Tensor bits = generate(shape, [&](const Index &i) {
    const Size position = flatten(i, shape);
    const auto [low, high] = counterAt(floorDiv(position, perBlock));
    const std::array<Scalar, 4> x = philoxBlock(words[0], low, high);
    const Scalar isOdd = equal(mod(position, 2), 1);
    if (perBlock == 2)
      return fromBits(select(isOdd, wordOf(x[2], x[3]), wordOf(x[0], x[1])), dtype);
    return fromBits(
        select(Scalar(mod(position, 4)) < 2, select(isOdd, x[1], x[0]), select(isOdd, x[3], x[2])),
        dtype);
  });
  const auto [low, high] = counterAt(ceilDiv(product(shape), perBlock));
  Scalars next{words[0], low, high};
  next.resize(words.size());
  return {vectorOf(next, DType::U64), bits};
}

} // namespace pliant
