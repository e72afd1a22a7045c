//===- ModuleTest.cpp - From LLVM IR to a file, and into the runtime ------===//

#include "compiler/codegen/Backend.h"
#include "compiler/driver/Link.h"
#include "compiler/driver/WriteModule.h"
#include "compiler/support/Error.h"
#include "compiler/support/Files.h"
#include "runtime/include/pliant/runtime.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/SourceMgr.h"

#include <cmath>
#include <filesystem>
#include <gmock/gmock.h>
#include <random>

namespace pliant {
namespace {

using testing::HasSubstr;
using Module = std::unique_ptr<pliant_module, decltype(&pliant_module_free)>;

/// A function from f64 to f64, whose `body` computes %y from %x and the module's %weights.
std::string linkFunction(const std::string &body, const Target &target) {
  const std::string source = R"(
    declare double @cbrt(double)
    declare double @system(double)
    declare void @pliant_contract_Fma_F32_F32_F32(ptr, ptr)
    define void @pliant_entry_0(ptr %call, ptr %arguments) {
      %result = alloca double
      %data = load ptr, ptr %arguments
      %x = load double, ptr %data
      %weightsField = getelementptr ptr, ptr %call, i64 1
      %weights = load ptr, ptr %weightsField
      )" + body + R"(
      store double %y, ptr %result
      %services = load ptr, ptr %call
      %setResultField = getelementptr ptr, ptr %services, i64 6
      %setResult = load ptr, ptr %setResultField
      call void %setResult(ptr %call, i64 0, ptr %result, ptr null)
      ret void
    })";
  llvm::LLVMContext context;
  llvm::SMDiagnostic error;
  const std::unique_ptr<llvm::Module> module = llvm::parseAssemblyString(source, error, context);
  if (!module)
    throw std::logic_error(error.getMessage().str());
  optimize(*module, target);
  return link(emitCode(*module, target, /*assembly=*/false), target);
}

std::string messageOf(pliant_status status) {
  std::string message = pliant_status_message(status);
  pliant_status_free(status);
  return message;
}

double call(const Module &module, double x) {
  pliant_value *input = nullptr, *output = nullptr;
  EXPECT_FALSE(pliant_tensor_wrap(PLIANT_F64, 0, {}, {}, &x, {PLIANT_DEVICE_CPU, 0}, &input));
  EXPECT_FALSE(pliant_call(pliant_module_function(module.get(), 0), {}, &input, 1, &output, 1));
  const double y = *static_cast<double *>(pliant_tensor_data(output));
  pliant_value_release(input);
  pliant_value_release(output);
  return y;
}

class ModuleFile : public testing::Test {
protected:
  ModuleFile() { std::filesystem::create_directories(directory); }
  ~ModuleFile() override { std::filesystem::remove_all(directory); }

  void write(const std::string &body, const Target &target = Target::named("host"),
             const std::string &weights = "") const {
    write({{target, linkFunction(body, target)}}, weights);
  }
  void write(const std::vector<LevelCode> &levels, const std::string &weights = "") const {
    writeModule(path, {.target = "some",
                       .functions = {{"f", {{"x", DType::F64}}, {{"y", DType::F64}}}},
                       .levels = levels,
                       .weightBytes = weights.size(),
                       .writeWeights = [&](llvm::raw_ostream &out) { out << weights; }});
  }
  std::string read() const { return (*llvm::MemoryBuffer::getFile(path))->getBuffer().str(); }

  Module load() const {
    pliant_module *module = nullptr;
    if (pliant_status status = pliant_module_load(path.c_str(), nullptr, &module))
      throw std::runtime_error(messageOf(status));
    return {module, pliant_module_free};
  }
  static std::string loadError(std::string_view bytes, uint32_t flags = 0) {
    const pliant_load_options options{.struct_size = sizeof options, .flags = flags};
    pliant_module *module = nullptr;
    pliant_status status = pliant_module_load_bytes(bytes.data(), bytes.size(), &options, &module);
    pliant_module_free(module);
    return messageOf(status);
  }

  const std::string directory = testing::TempDir() + "pliant 100% é " + std::to_string(getpid());
  const std::string path = directory + "/model.pliant";
};

TEST_F(ModuleFile, LiveModulesKeepTheirOwnCode) {
  std::map<int, Module> modules;
  for (int i = 0; i < 6; ++i) {
    write(llvm::formatv("%y = fadd double %x, {0}.0", i));
    modules.emplace(i, load());
    if (i % 2 == 1)
      modules.erase(i - 1);
    for (const auto &[addend, module] : modules)
      EXPECT_EQ(call(module, 100), 100 + addend);
  }
}

TEST_F(ModuleFile, CodeReachesItsWeightsAndLibm) {
  const double weight = 8;
  write("%w = load double, ptr %weights, align 4096\n"
        "%product = fmul double %x, %w\n"
        "%y = call double @cbrt(double %product)",
        Target::named("host"), {reinterpret_cast<const char *>(&weight), sizeof weight});
  EXPECT_DOUBLE_EQ(call(load(), 27), 6);
}

TEST_F(ModuleFile, NarrowingADoubleRoundsOnce) {
  write("%n = fptrunc double %x to half\n%y = fpext half %n to double");
  const Module module = load();
  EXPECT_TRUE(std::isnan(call(module, NAN)));
  std::mt19937 random(1);
  for (int i = 0; i < 20'000; ++i) {
    // Often on a tie, or nearer to one than a float can tell.
    const double tie = std::ldexp(static_cast<int>(random() % 8192) - 4096,
                                  static_cast<int>(random() % 300) - 160);
    const double x = tie * (1 + 1e-12 * (i % 3 - 1));
    llvm::APFloat expected(x);
    bool inexact = false;
    expected.convert(llvm::APFloat::IEEEhalf(), llvm::APFloat::rmNearestTiesToEven, &inexact);
    ASSERT_EQ(call(module, x), expected.convertToDouble()) << x;
  }
}

TEST_F(ModuleFile, EveryTruncationAndFlippedByteIsAnError) {
  write("%y = fneg double %x");
  std::string bytes = read();
  for (size_t i = 0; i < bytes.size(); ++i) {
    ASSERT_THAT(loadError(bytes.substr(0, i)), HasSubstr("truncated")) << i;
    bytes[i] ^= 0x10;
    ASSERT_NE(loadError(bytes), "success") << i;
    bytes[i] ^= 0x10;
  }
  EXPECT_EQ(loadError(bytes), "success");

  write("%y = fneg double %x", Target::named("host"), "weights");
  bytes = read();
  bytes.pop_back();
  EXPECT_THAT(loadError(bytes), HasSubstr("truncated"));
}

TEST_F(ModuleFile, AnotherMachineIsRefused) {
  const bool onArm = Target::named("host").triple.starts_with("aarch64");
  write("%y = fneg double %x", Target::named(onArm ? "x86-64-v4" : "aarch64"));
  EXPECT_THAT(loadError(read()), HasSubstr("but this machine is"));
  EXPECT_EQ(loadError(read(), PLIANT_LOAD_LAZY), "success");

  Target exotic = Target::named("host");
  exotic.features.emplace_back(onArm ? "+sme" : "+xop");
  write("%y = fneg double %x", exotic);
  EXPECT_THAT(loadError(read()), HasSubstr(onArm ? "lacks: sme" : "lacks: xop"));
}

TEST_F(ModuleFile, RunsTheLastLevelThatThisMachineHas) {
  std::vector<LevelCode> levels;
  for (const bool isHere : {true, false, true, false}) {
    Target target = Target::named("host");
    const std::string body = llvm::formatv("%y = fadd double %x, {0}.0", levels.size());
    const std::string code = linkFunction(body, target);
    target.name = "level " + std::to_string(levels.size());
    if (!isHere)
      target.features.emplace_back("+imaginary");
    levels.push_back({target, code});
  }
  write(levels);
  const Module module = load();
  EXPECT_EQ(call(module, 100), 102);
  EXPECT_STREQ(pliant_module_chosen_level(module.get()), "level 2");
  EXPECT_STREQ(pliant_module_level(module.get(), 3), "level 3");
  EXPECT_EQ(pliant_module_level(module.get(), 4), nullptr);
  EXPECT_EQ(pliant_module_level_feature(module.get(), 4, 0), nullptr);

  write({levels[1], levels[3]});
  EXPECT_THAT(loadError(read()), HasSubstr("lacks: imaginary"));
}

TEST_F(ModuleFile, AFailedWriteLeavesTheOldFile) {
  writeAtomically(path, [](llvm::raw_ostream &out) { out << "old"; });
  auto failing = [](llvm::raw_ostream &out) {
    out << "new";
    invalid("stopped");
  };
  EXPECT_THROW(writeAtomically(path, failing), CompileError);
  EXPECT_EQ(read(), "old");
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(directory)), 1);
}

TEST(Link, AddsTileKernelsOnlyIfTheyAreUsed) {
  for (const char *name : {"x86-64-v3", "x86-64-v4", "aarch64"}) {
    const Target target = Target::named(name);
    const std::string body = "%y = fneg double %x\n";
    EXPECT_THAT(linkFunction(body, target), testing::Not(HasSubstr("pliant_contract")));
    const std::string linked = linkFunction(
        body + "call void @pliant_contract_Fma_F32_F32_F32(ptr %call, ptr %data)", target);
    EXPECT_THAT(linked, HasSubstr("pliant_contract_Fma_F32_F32_F32"));
    EXPECT_THAT(linked, testing::Not(HasSubstr("pliant_contract_Fma_F64")));
  }
}

TEST(Link, RejectsOtherSymbols) {
  EXPECT_THAT([] { linkFunction("%y = call double @system(double %x)", Target::named("host")); },
              testing::ThrowsMessage<CompileError>(HasSubstr("undefined symbol: system")));
}

} // namespace
} // namespace pliant
