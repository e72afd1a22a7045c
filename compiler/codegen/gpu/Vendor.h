//===- Vendor.h - The little in which GPUs differ -------------------------===//
// A warp has 32 lanes on both. Indices here are i32.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/codegen/Code.h"
#include "compiler/target/Gpu.h"

namespace pliant::gpu {

/// LLVM's address spaces, which the two number alike.
inline constexpr unsigned kGlobalMemory = 1, kSharedMemory = 3;

/// A square of 16-bit elements of a factor, in shared memory. Its own axis is A's rows, or B's
/// columns. Its lines are contiguous, and start on a chunk.
struct Fragment {
  llvm::function_ref<Register(Register own, Register k)> address;
  bool linesRunAlongK;
};

struct BlockNeeds {
  int mostThreads;
  int64_t sharedBytes = 0;
  /// A tile would rather have more registers than more blocks beside it.
  bool isTile = false;
};

class Vendor {
public:
  static std::shared_ptr<const Vendor> of(const Gpu &gpu);
  explicit Vendor(Gpu gpu) : gpu(std::move(gpu)) {}
  virtual ~Vendor() = default;

  /// Marks the function of `code` as a kernel. Returns its shared memory.
  virtual Register startKernel(Code &code, const BlockNeeds &block) const = 0;
  virtual Register threadIndex(Code &code) const = 0;
  virtual Register blockIndex(Code &code) const = 0;
  /// Also orders the block's accesses to memory.
  virtual void barrier(Code &code) const = 0;
  /// The `word` of the lane whose number differs in the bits of `flip`.
  virtual Register shuffle(Code &code, Register word, int flip) const = 0;

  /// Copies a chunk from global to shared memory, of which only the first `bytes` exist and the
  /// rest are zeros. It may land only once its group is awaited.
  virtual void copyChunk(Code &code, Register to, Register from, Register bytes) const = 0;
  virtual void endCopyGroup(Code &) const {}
  /// Waits for all but the `pending` latest groups.
  virtual void awaitCopies(Code &, int /*pending*/) const {}

  virtual Registers loadFragment(Code &code, const Fragment &fragment, Register lane) const = 0;
  virtual Registers multiply(Code &code, const Registers &a, const Registers &b, Registers sums,
                             bool isBF16) const = 0;
  /// The row and the column of a lane's sum.
  virtual std::pair<Register, Register> placeOfSum(Code &code, Register lane, int number) const = 0;
  /// How many of a lane's sums in a row are of neighbouring columns.
  virtual int neighbouringSums() const { return 1; }

  const Gpu gpu;
};

class Nvidia : public Vendor {
public:
  using Vendor::Vendor;

  Register startKernel(Code &, const BlockNeeds &block) const override;
  Register threadIndex(Code &) const override;
  Register blockIndex(Code &) const override;
  void barrier(Code &) const override;
  Register shuffle(Code &, Register word, int flip) const override;
  void copyChunk(Code &, Register to, Register from, Register bytes) const override;
  void endCopyGroup(Code &) const override;
  void awaitCopies(Code &, int pending) const override;
  Registers loadFragment(Code &, const Fragment &, Register lane) const override;
  Registers multiply(Code &, const Registers &a, const Registers &b, Registers sums,
                     bool isBF16) const override;
  std::pair<Register, Register> placeOfSum(Code &, Register lane, int number) const override;
  int neighbouringSums() const override { return 2; }

  /// 2 to the power of `x`, within 2 ULP. A subnormal result is 0.
  static Register exp2(Code &, Register x);
  /// Rounds two f32 to 16 bits each, in one i32.
  static Register pack(Code &, Register low, Register high, bool isBF16);
};

/// gfx1100.
class Amd : public Vendor {
public:
  using Vendor::Vendor;

  Register startKernel(Code &, const BlockNeeds &block) const override;
  Register threadIndex(Code &) const override;
  Register blockIndex(Code &) const override;
  void barrier(Code &) const override;
  Register shuffle(Code &, Register word, int flip) const override;
  void copyChunk(Code &, Register to, Register from, Register bytes) const override;
  Registers loadFragment(Code &, const Fragment &, Register lane) const override;
  Registers multiply(Code &, const Registers &a, const Registers &b, Registers sums,
                     bool isBF16) const override;
  std::pair<Register, Register> placeOfSum(Code &, Register lane, int number) const override;
};

/// `count` bits of an i32, from bit `first` on.
inline Register bitsOf(Code &code, Register word, int first, int count) {
  return code.CreateAnd(code.CreateLShr(word, first), (1U << count) - 1);
}

inline Register vectorOf(Code &code, llvm::ArrayRef<Register> elements) {
  Register vector = llvm::PoisonValue::get(
      llvm::FixedVectorType::get(elements.front()->getType(), elements.size()));
  for (auto [number, element] : llvm::enumerate(elements))
    vector = code.CreateInsertElement(vector, element, number);
  return vector;
}

/// An array in shared memory. With no bytes, it is whatever the launch asks for.
inline Register sharedArray(Code &code, int64_t bytes) {
  auto *type = llvm::ArrayType::get(code.getInt8Ty(), bytes);
  auto *array = new llvm::GlobalVariable(
      code.module(), type, /*isConstant=*/false,
      bytes ? llvm::GlobalValue::InternalLinkage : llvm::GlobalValue::ExternalLinkage,
      bytes ? llvm::PoisonValue::get(type) : nullptr, code.function()->getName() + "_shared",
      nullptr, llvm::GlobalValue::NotThreadLocal, kSharedMemory);
  array->setAlignment(llvm::Align(kChunkBytes));
  return array;
}

} // namespace pliant::gpu
