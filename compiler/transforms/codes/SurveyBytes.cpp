//===- SurveyBytes.cpp - Note how far constant bytes sum in 16 bits -------===//
// For a target that needs it, each packed matrix of an exact product is followed by its
// surveys, which kernels/Survey.h explains:
//
//   words[batch..., strip, word, column]   =>   words[batch, position]
//
// Expects: codes packed, and constants folded.
// Leaves:  weights that use so much of their range that few runs are safe.
//===----------------------------------------------------------------------===//

#include "compiler/ir/Contraction.h"
#include "compiler/ir/Spool.h"
#include "compiler/transforms/Passes.h"
#include "kernels/Survey.h"

using namespace mlir;

namespace pliant {

using kernels::kGroupWords, kernels::kLineBytes, kernels::Survey;

namespace {

/// A row of a strip is a line.
struct Matrices {
  int64_t count, strips, rows;

  int64_t wordBytes() const { return strips * rows * kLineBytes; }
  int64_t surveyBytes() const {
    return llvm::alignTo(strips * llvm::divideCeil(rows, kGroupWords) * sizeof(Survey), kLineBytes);
  }
  int64_t bytesOfEach() const { return wordBytes() + surveyBytes(); }
};

} // namespace

static std::vector<Survey> surveysOf(ArrayRef<char> words, int64_t stripRows) {
  std::vector<Survey> surveys;
  for (; !words.empty(); words = words.drop_front(stripRows * kLineBytes))
    for (int64_t row = 0; row < stripRows; row += kGroupWords)
      surveys.push_back(kernels::surveyOf(
          reinterpret_cast<const int8_t *>(&words[row * kLineBytes]), stripRows - row));
  return surveys;
}

/// Nothing if runs would gain nothing.
static std::optional<Weight> withSurveys(const Weight &plain, const Matrices &matrices) {
  const auto surveys =
      std::make_shared<std::vector<Survey>>(surveysOf(plain.read().data, matrices.rows));
  const int64_t groups = std::ssize(*surveys);
  if (kernels::cheapestRuns(surveys->data(), groups).cost >= groups * kernels::kCostOfPairs)
    return std::nullopt;
  auto write = [=](raw_ostream &out) {
    const Bytes words = plain.read();
    const int64_t own = groups / matrices.count * sizeof(Survey);
    for (int64_t number = 0; number < matrices.count; ++number) {
      out.write(&words.data[number * matrices.wordBytes()], matrices.wordBytes());
      out.write(reinterpret_cast<const char *>(surveys->data()) + number * own, own);
      out.write_zeros(matrices.surveyBytes() - own);
    }
  };
  const uint64_t size = matrices.count * matrices.bytesOfEach();
  return Weight(size, [=] { return spooled(size, write); });
}

/// `done` has the surveyed weight for each plain one.
static void survey(ir::LoadOp load, Program &program,
                   DenseMap<int64_t, std::optional<int64_t>> &done) {
  auto weight = load.getTensor().getDefiningOp<ir::WeightOp>();
  if (!weight || bytesIn(weight) == 0)
    return;
  const ArrayRef<int64_t> shape = weight.getType().getShape().take_back(3);
  const Matrices matrices{bytesIn(weight) / (shape[0] * shape[1] * kLineBytes), shape[0], shape[1]};
  const auto [entry, isNew] = done.try_emplace(weight.getIdAttr().getInt());
  if (isNew)
    if (std::optional<Weight> made = withSurveys(program.weights[entry->first], matrices))
      entry->second = program.weights.add(*made);
  if (!entry->second)
    return;

  OpBuilder builder(weight);
  const int64_t wordsInEach = matrices.bytesOfEach() / bytesOf(elementTypeOf(weight));
  auto surveyed =
      ir::WeightOp::create(builder, weight.getLoc(),
                           weight.getType().clone({matrices.count, wordsInEach}), *entry->second);
  SizeAnalysis sizes;
  const Sizes index = sizes.of(load.getIndex()), extents = sizes.shapeOf(weight);
  builder.setInsertionPoint(load);
  const SizeWriter writer{builder, load.getLoc(), nullptr, nullptr};
  const Value batch =
      writer.write(flatten(ArrayRef(index).drop_back(3), ArrayRef(extents).drop_back(3)));
  const Value position =
      writer.write(flatten(ArrayRef(index).take_back(3), ArrayRef(extents).take_back(3)));
  load.getIndexMutable().assign({batch, position});
  load.getTensorMutable().assign(surveyed);
  load->setAttr(kSurveyedAttribute, builder.getUnitAttr());
}

void surveyBytes(Program &program, const Target &target) {
  if (!target.sumsBytesInRuns())
    return;
  DenseMap<int64_t, std::optional<int64_t>> done;
  program.module->walk([&](ir::ContractOp sum) {
    if (sum.getType().isInteger())
      survey(planeOf(sum, Plane::Words), program, done);
  });
}

} // namespace pliant
