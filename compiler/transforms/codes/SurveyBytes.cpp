//===- SurveyBytes.cpp - Note how far constant bytes sum in 16 bits -------===//
// For a target that needs it, each packed matrix of an exact product is followed by its
// surveys, which kernels/Survey.h explains:
//
//   words[batch..., strip, word, column]   =>   words[batch, position]
//
// Expects: codes packed, and constants folded.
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

static void writeWithSurveys(ArrayRef<char> words, const Matrices &matrices, raw_ostream &out) {
  for (; !words.empty(); words = words.drop_front(matrices.wordBytes())) {
    std::vector<Survey> surveys;
    const auto *bytes = reinterpret_cast<const int8_t *>(words.data());
    for (int64_t strip = 0; strip < matrices.strips; ++strip)
      for (int64_t row = 0; row < matrices.rows; row += kGroupWords)
        surveys.push_back(kernels::surveyOf(bytes + (strip * matrices.rows + row) * kLineBytes,
                                            matrices.rows - row));
    surveys.resize(matrices.surveyBytes() / sizeof(Survey));
    out.write(words.data(), matrices.wordBytes());
    out.write(reinterpret_cast<const char *>(surveys.data()), matrices.surveyBytes());
  }
}

/// `done` has the surveyed weight for each plain one.
static void survey(ir::LoadOp load, Program &program, DenseMap<int64_t, int64_t> &done) {
  auto weight = load.getTensor().getDefiningOp<ir::WeightOp>();
  if (!weight || bytesIn(weight) == 0)
    return;
  const ArrayRef<int64_t> shape = weight.getType().getShape().take_back(3);
  const Matrices matrices{bytesIn(weight) / (shape[0] * shape[1] * kLineBytes), shape[0], shape[1]};
  const auto [entry, isNew] = done.try_emplace(weight.getIdAttr().getInt());
  if (const uint64_t size = matrices.count * matrices.bytesOfEach(); isNew)
    entry->second = program.weights.add({size, [=, plain = program.weights[entry->first]] {
                                           return spooled(size, [&](raw_ostream &out) {
                                             writeWithSurveys(plain.read().data, matrices, out);
                                           });
                                         }});

  OpBuilder builder(weight);
  const int64_t wordsInEach = matrices.bytesOfEach() / bytesOf(elementTypeOf(weight));
  auto surveyed =
      ir::WeightOp::create(builder, weight.getLoc(),
                           weight.getType().clone({matrices.count, wordsInEach}), entry->second);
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
  DenseMap<int64_t, int64_t> done;
  program.module->walk([&](ir::ContractOp sum) {
    if (sum.getType().isInteger())
      survey(planeOf(sum, Plane::Words), program, done);
  });
}

} // namespace pliant
