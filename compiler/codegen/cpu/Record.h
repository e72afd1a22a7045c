//===- Record.h - A C++ struct in generated code, by its fields' names ----===//
//   auto block = Record<Block>::local(code);
//   block.set(&Block::rows, code.i64(6));
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/codegen/Code.h"

#include "llvm/IR/Module.h"

#include <bit>

namespace pliant::cpu {

/// Every field of `Struct`, at any depth, is an integer or a pointer of 8 bytes. So the target lays
/// it out as the compiler's own machine does.
template <typename Struct>
class Record {
  static_assert(std::has_unique_object_representations_v<Struct>, "it has no padding");
  static constexpr size_t kWords = sizeof(Struct) / sizeof(int64_t);

public:
  Record(Code &code, Register address) : address(address), code(code) {}

  /// On the stack, and all zeros.
  static Record local(Code &code) {
    Register memory = code.local(llvm::ArrayType::get(code.getInt64Ty(), kWords));
    code.CreateMemSet(memory, code.getInt8(0), sizeof(Struct), llvm::Align(alignof(Struct)));
    return {code, memory};
  }

  /// A constant of the module. `value` holds no pointer.
  static Record constant(Code &code, const Struct &value) {
    const auto bits = std::bit_cast<std::array<uint64_t, kWords>>(value);
    auto *words = llvm::ConstantDataArray::get(code.getContext(), bits);
    auto *global = new llvm::GlobalVariable(code.module(), words->getType(), /*isConstant=*/true,
                                            llvm::GlobalValue::PrivateLinkage, words);
    global->setUnnamedAddr(llvm::GlobalValue::UnnamedAddr::Global);
    return {code, global};
  }

  template <typename Field>
  Register get(Field Struct::*field) const {
    return code.CreateLoad(typeOf<Field>(), addressOf(field));
  }

  template <typename Field>
  void set(Field Struct::*field, Register value) const {
    assert(value->getType() == typeOf<Field>() && "the value has the field's type");
    code.CreateStore(value, addressOf(field));
  }

  /// A field that is itself a struct.
  template <typename Field>
  Record<Field> operator[](Field Struct::*field) const {
    return {code, addressOf(field)};
  }

  Register address;

private:
  template <typename Field>
  llvm::Type *typeOf() const {
    static_assert(std::is_pointer_v<Field> || std::is_same_v<Field, int64_t>);
    if constexpr (std::is_pointer_v<Field>)
      return code.getPtrTy();
    return code.getInt64Ty();
  }

  template <typename Field>
  Register addressOf(Field Struct::*field) const {
    const Struct sample{};
    auto offset =
        reinterpret_cast<const char *>(&(sample.*field)) - reinterpret_cast<const char *>(&sample);
    return code.CreatePtrAdd(address, code.i64(offset));
  }

  Code &code;
};

} // namespace pliant::cpu
