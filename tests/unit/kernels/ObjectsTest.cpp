//===- ObjectsTest.cpp - The embedded builds of the tile kernels ----------===//
#include "kernels/Objects.h"
#include "kernels/Table.h"

#include <elf.h>
#include <gmock/gmock.h>

#include <span>
#include <vector>

namespace pliant::kernels {
namespace {

using enum InstructionSet;

template <typename T>
std::span<const T> tableAt(std::string_view object, size_t offset, size_t count) {
  return {reinterpret_cast<const T *>(object.data() + offset), count};
}

const Elf64_Ehdr &headerOf(std::string_view object) { return tableAt<Elf64_Ehdr>(object, 0, 1)[0]; }

std::vector<std::string_view> undefinedSymbols(std::string_view object) {
  std::vector<std::string_view> names;
  auto sections = tableAt<Elf64_Shdr>(object, headerOf(object).e_shoff, headerOf(object).e_shnum);
  for (const Elf64_Shdr &section : sections) {
    if (section.sh_type != SHT_SYMTAB)
      continue;
    size_t count = section.sh_size / sizeof(Elf64_Sym);
    for (const Elf64_Sym &symbol : tableAt<Elf64_Sym>(object, section.sh_offset, count))
      if (symbol.st_shndx == SHN_UNDEF && symbol.st_name != 0)
        names.emplace_back(&object[sections[section.sh_link].sh_offset + symbol.st_name]);
  }
  return names;
}

TEST(Objects, AreBuiltForTheirProcessors) {
  EXPECT_EQ(headerOf(objectCode(Avx2)).e_machine, EM_X86_64);
  EXPECT_EQ(headerOf(objectCode(Avx512)).e_machine, EM_X86_64);
  EXPECT_EQ(headerOf(objectCode(Neon)).e_machine, EM_AARCH64);
}

TEST(Objects, NeedOnlyMemcpyAndMemset) {
  for (InstructionSet isa : {Avx2, Avx512, Neon})
    EXPECT_THAT(undefinedSymbols(objectCode(isa)),
                testing::Each(testing::AnyOf("memcpy", "memset")));
}

TEST(Table, HasAGeneralRowForEachRowsFloatSums) {
  for (const TileKernel &row : kTileKernels)
    for (InstructionSet isa : {Avx2, Avx512, Neon})
      if ((row.sets & only(isa)) != 0 && row.sums != Encoding::I32)
        EXPECT_NE(findTileKernel(isa, Plain, row.sums, row.sums, row.sums), nullptr) << row.name;
}

/// Codes are packed once for all the levels of a target.
TEST(Table, HasAPlainRowForEachRowWithAnExtension) {
  for (const TileKernel &row : kTileKernels)
    for (InstructionSet isa : {Avx2, Avx512, Neon})
      if ((row.sets & only(isa)) != 0)
        EXPECT_NE(findTileKernel(isa, Plain, row.a, row.b, row.sums), nullptr) << row.name;
}

TEST(Table, PrefersTheBestExtensionThatIsPresent) {
  auto nameFor = [](Extensions present) {
    return findTileKernel(Neon, present, Encoding::I8, Encoding::I8, Encoding::I32)->name;
  };
  EXPECT_STREQ(nameFor(Plain), "Smull_I8_I8_I32");
  EXPECT_STREQ(nameFor(HasDot), "Sdot_I8_I8_I32");
  EXPECT_STREQ(nameFor(HasDot | HasI8mm), "Smmla_I8_I8_I32");
}

TEST(Table, NeverOffersAnotherEncodingsKernel) {
  EXPECT_STREQ(findTileKernel(Neon, Plain, Encoding::F32, Encoding::BF16, Encoding::F32)->name,
               "Fma_F32_BF16_F32");
  EXPECT_EQ(findTileKernel(Neon, Plain, Encoding::F32, Encoding::F64, Encoding::F32), nullptr);
  EXPECT_EQ(findTileKernel(Neon, Plain, Encoding::F16, Encoding::F16, Encoding::F16), nullptr);
}

} // namespace
} // namespace pliant::kernels
