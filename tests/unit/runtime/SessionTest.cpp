//===- SessionTest.cpp - Sessions, with C++ in place of generated code -----===//

#include "runtime/module/Session.h"
#include "runtime/execution/Canceller.h"

#include <gmock/gmock.h>
#include <random>
#include <thread>

namespace pliant::runtime {
namespace {

using abi::kNone;
using testing::ElementsAre;
using testing::HasSubstr;
using Numbers = std::vector<int64_t>;

//===- The function -------------------------------------------------------===//

enum Mode : int64_t { Succeed, Fail, WaitForCancel, Exhaust };

constexpr int64_t kPlanes = 3, kLargeTable = 1 << 14;

/// (tokens, mode, past, table) -> (sum, present, table'). It appends each token to each plane of
/// `past`, counts the call in `table`, and sums all of the first. Then it ends as `mode` says.
void step(abi::Call *call, const abi::Argument *arguments) {
  const abi::Services &services = *call->services;
  const auto *tokens = static_cast<const int64_t *>(arguments[0].data);
  const int64_t count = arguments[0].sizes[0], length = arguments[2].sizes[2];
  int64_t sizes[] = {kPlanes, arguments[2].sizes[1], length + count};
  const abi::Growth growth{1, length, length, length + count};
  auto *store = static_cast<int64_t *>(
      services.reserve(call, const_cast<void *>(arguments[2].data), sizes, 2, 8, &growth, ""));
  const int64_t entries = arguments[3].sizes[0];
  auto *table = static_cast<int64_t *>(
      services.own(call, const_cast<void *>(arguments[3].data), 8 * entries, &entries, 1, 8, ""));
  if (std::atomic_ref(call->failed).load())
    return;
  ++table[0];

  std::atomic<int64_t> total = table[0];
  auto work = [&](int64_t plane) {
    int64_t *rows = store + plane * sizes[1];
    for (int64_t i = 0; i < count; ++i)
      rows[length + i] = tokens[i] + plane;
    for (int64_t i = 0; i < length + count; ++i)
      total += rows[i] * (i + 1);
  };
  const abi::Task task = [](void *environment, int64_t begin, int64_t end, void *) {
    for (int64_t plane = begin; plane < end; ++plane)
      (*static_cast<decltype(work) *>(environment))(plane);
  };
  services.parallel(call, task, &work, kPlanes, 1, 0);

  const int64_t mode = *static_cast<const int64_t *>(arguments[1].data), huge = int64_t{1} << 50;
  if (mode == Fail)
    services.fail(call, 0, "as asked", nullptr);
  if (mode == Exhaust)
    services.allocate(call, &huge, 1, 8, abi::Use::Temporary, "");
  while (mode == WaitForCancel && !std::atomic_ref(call->failed).load())
    std::this_thread::yield();
  if (std::atomic_ref(call->failed).load())
    return;
  int64_t sum = total;
  services.setResult(call, 0, &sum, nullptr);
  services.setResult(call, 1, store, sizes);
  services.setResult(call, 2, table, &entries);
}

struct Encoder {
  void operator()(auto &...fields) { (put(fields), ...); }
  void putRaw(const auto &value) {
    bytes.append(reinterpret_cast<const char *>(&value), sizeof value);
  }
  template <typename T>
  void put(T &value) {
    if constexpr (std::is_scalar_v<T>) {
      putRaw(static_cast<int64_t>(value));
    } else if constexpr (std::ranges::range<T>) {
      putRaw(std::ssize(value));
      if constexpr (std::is_same_v<T, std::string>)
        bytes += value;
      else
        std::ranges::for_each(value, [&](auto &item) { put(item); });
    } else {
      abi::visitFields(value, *this);
    }
  }

  std::string bytes;
};

/// A module's file that describes `step`, and has no code.
std::string fileFor(int64_t tableEntries) {
  const ValueSignature past{"past", DType::I64, {{kPlanes}, {}}};
  const ValueSignature table{"table", DType::I64, {{tableEntries}}};
  const abi::Tie pastTie{
      .state = "past", .axis = 1, .firstSizes = {kPlanes, 0}, .sizeGroups = {kNone, kNone}};
  const abi::Tie tableTie{.state = "table", .firstSizes = {tableEntries}, .sizeGroups = {kNone}};

  std::vector<std::pair<abi::SectionKind, std::string>> parts;
  auto add = [&](abi::SectionKind kind, auto record) {
    Encoder encoder;
    encoder(record);
    parts.emplace_back(kind, encoder.bytes);
  };
  add(abi::SectionKind::Requirements, abi::Requirements{.architecture = "any"});
  add(abi::SectionKind::Levels, std::vector<abi::Level>(1));
  add(abi::SectionKind::Code, 0);
  add(abi::SectionKind::Signatures,
      std::vector<FunctionSignature>{
          {"step",
           {{"tokens", DType::I64, {{}}}, {"mode", DType::I64}, past, table},
           {{"sum", DType::I64}, past, table}}});
  add(abi::SectionKind::State,
      std::vector<abi::Ties>{{{{}, {}, pastTie, tableTie}, {{}, pastTie, tableTie}}});

  abi::ModuleHeader header{.sectionCount = static_cast<uint32_t>(parts.size())};
  header.fileBytes = sizeof header + parts.size() * sizeof(abi::Section);
  Encoder sections, file;
  std::string contents;
  for (const auto &[kind, bytes] : parts) {
    sections.putRaw(abi::Section{kind, 0, header.fileBytes, bytes.size(), 0});
    header.fileBytes += bytes.size();
    contents += bytes;
  }
  header.checksum = abi::checksumOf(header, sections.bytes);
  file.putRaw(header);
  return file.bytes + sections.bytes + contents;
}

struct Model : pliant_module {
  explicit Model(int64_t tableEntries = 1, uint64_t memoryLimit = 0)
      : pliant_module(ModuleFile::copy(fileFor(tableEntries)),
                      {.threads = 3, .flags = PLIANT_LOAD_LAZY, .memory_limit = memoryLimit}) {
    functions[0].entry = step;
  }
};

ValueRef wrap(const int64_t *data, const Numbers &sizes) {
  return Value::wrap(DType::I64, sizes, nullptr, data, {PLIANT_DEVICE_CPU, 0});
}

Numbers numbersOf(const Value &tensor) {
  const auto *numbers = reinterpret_cast<const int64_t *>(tensor.data);
  return {numbers, reinterpret_cast<const int64_t *>(tensor.data + tensor.bytes)};
}

int64_t call(pliant_session &session, const Numbers &tokens, int64_t mode = Succeed) {
  const ValueRef first = wrap(tokens.data(), {std::ssize(tokens)}), second = wrap(&mode, {});
  Value *const inputs[] = {first.get(), second.get()};
  Value *outputs[3] = {};
  pliant_canceller canceller;
  std::jthread cancelling;
  if (mode == WaitForCancel)
    cancelling = std::jthread([&] { canceller.cancel(); });
  session.call(session.module.functions[0], inputs, outputs, {.canceller = &canceller});
  EXPECT_EQ(outputs[1], nullptr);
  return numbersOf(*ValueRef(outputs[0])).front();
}

Error errorOf(auto action) {
  try {
    action();
  } catch (const Error &error) {
    return error;
  }
  return {PLIANT_OK, "no error"};
}

//===- The tests ----------------------------------------------------------===//

/// A series of calls, cuts and forks. `withTrouble` adds calls that do not succeed.
Numbers converse(pliant_module &model, unsigned seed, bool withTrouble) {
  static constexpr const char *kPast[] = {"past"};
  static constexpr pliant_code kCodes[] = {PLIANT_OK, PLIANT_CHECK_FAILED, PLIANT_CANCELLED,
                                           PLIANT_OUT_OF_MEMORY};
  std::mt19937 random(seed);
  auto session = std::make_unique<pliant_session>(model);
  Numbers sums;
  for (int64_t turn = 0; turn < 150; ++turn) {
    if (const int64_t mode = random() % 4; withTrouble && mode != Succeed)
      EXPECT_EQ(errorOf([&] { call(*session, Numbers(turn * 3, -1), mode); }).code, kCodes[mode]);
    sums.push_back(call(*session, Numbers(random() % 60, turn)));
    if (turn % 40 == 39)
      session->truncate(kPast, session->sizesOf("past")[1] / 2);
    if (turn % 25 == 24)
      session = session->fork();
    if (turn % 10 == 9)
      session->select(kPast, Numbers{2, 0, 0});
  }
  return sums;
}

TEST(Sessions, OfEightThreadsGiveTheResultsOfOne) {
  Model model(1, size_t{1} << 30);
  std::vector<Numbers> results(8);
  {
    std::vector<std::jthread> threads(results.size());
    for (unsigned seed = 0; seed < results.size(); ++seed)
      threads[seed] = std::jthread([&, seed] { results[seed] = converse(model, seed, true); });
  }
  for (unsigned seed = 0; seed < results.size(); ++seed)
    EXPECT_EQ(results[seed], converse(model, seed, false));
  model.executor.trim();
  EXPECT_EQ(model.executor.memoryBytes(), 0U);
}

TEST(Sessions, ServeSeveralThreadsInTurn) {
  Model model;
  pliant_session session(model);
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread &thread : threads)
      thread = std::jthread([&] {
        for (int turn = 0; turn < 50; ++turn)
          call(session, {1, 2});
      });
  }
  EXPECT_THAT(session.sizesOf("past"), ElementsAre(kPlanes, 400));
  EXPECT_THAT(numbersOf(*session.get("table")), ElementsAre(200));
}

TEST(Sessions, KeepWhatIsAppendedToWhatWasSet) {
  Model model;
  pliant_session session(model);
  const int64_t first[] = {7, 8, 9};
  session.set("past", *wrap(first, {kPlanes, 1}));
  call(session, {10, 20});
  EXPECT_THAT(numbersOf(*session.get("past")), ElementsAre(7, 10, 20, 8, 11, 21, 9, 12, 22));
}

TEST(Sessions, DoNotRepeatAWriteInPlaceAfterRunningOutOfMemory) {
  Model model(kLargeTable, size_t{1} << 30);
  pliant_session session(model);
  call(session, {1});
  EXPECT_EQ(errorOf([&] { call(session, {2}, Exhaust); }).code, PLIANT_OUT_OF_MEMORY);
  EXPECT_THAT(errorOf([&] { call(session, {3}); }).what(), HasSubstr("must be reset"));
  session.reset();
  call(session, {4});
  EXPECT_EQ(numbersOf(*session.get("table")).front(), 1);
}

TEST(Stores, HavePlanesAnOddNumberOfCacheLinesApart) {
  for (const int64_t features : {1, 3, 16}) {
    const Planes planes(Numbers{2, 0, features}, 1, 4);
    for (const int64_t rows : {1, 1024, 4096}) {
      EXPECT_GE(planes.staggered(rows), rows);
      EXPECT_EQ(planes.staggered(rows) * planes.rowBytes % 128, 64U);
    }
  }
}

} // namespace
} // namespace pliant::runtime
