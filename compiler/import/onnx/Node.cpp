//===- Node.cpp - One use of an ONNX operator, as its import sees it ------===//
#include "compiler/import/onnx/Node.h"

#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Operands.h"

#include "llvm/ADT/StringExtras.h"

namespace pliant::onnx {

std::optional<DType> dtypeWithCode(int64_t code) {
  using enum DType;
  static const std::map<int64_t, DType> dtypes = {
      {1, F32},        {2, U8},          {3, I8},    {4, U16},       {5, I16},
      {6, I32},        {7, I64},         {9, Bool},  {10, F16},      {11, F64},
      {12, U32},       {13, U64},        {16, BF16}, {17, F8E4M3FN}, {18, F8E4M3FNUZ},
      {19, F8E5M2},    {20, F8E5M2FNUZ}, {21, U4},   {22, I4},       {23, F4E2M1FN},
      {24, F8E8M0FNU}, {25, U2},         {26, I2},   {27, F6E2M3FN}, {28, F6E3M2FN},
  };
  auto found = dtypes.find(code);
  return found == dtypes.end() ? std::nullopt : std::optional(found->second);
}

static std::string inputName(size_t index) { return "input " + std::to_string(index); }

const Value &Node::value(size_t index) const {
  if (!has(index))
    invalid("{0} is missing", inputName(index));
  inputsRead.insert(index);
  return operands[index];
}

Tensor Node::input(size_t index, Rank rank) const {
  return requireRank(input(index), rank.rank, inputName(index));
}

Tensor Node::input(size_t index, MinRank rank) const {
  return requireMinRank(input(index), rank.rank, inputName(index));
}

int64_t Node::decideRank(const Size &rank) {
  if (std::optional<int64_t> known = rank.constant(); known)
    return *known;
  constexpr int64_t kHighestRank = 6;
  check(rank <= kHighestRank, "a rank of {0} is too high unless the model declares it", {rank});
  int64_t guess = 0;
  while (guess < kHighestRank && !decide(equal(rank, guess)))
    ++guess;
  return guess;
}

Sequence Node::rankedSequence(size_t index) {
  Sequence sequence = value(index).sequence();
  if (!sequence.hasAnyRank())
    return sequence;
  // An empty sequence passes for any rank.
  auto first = [&] { return Tensors{full({}, sequence.rankAt(0))}; };
  Tensors rank = branch(sequence.length() > 0, first, [] { return Tensors{full({}, Size(1))}; });
  return Sequence(sequence.pack(decideRank(rank.front().item().size())));
}

Size Node::size(size_t index) const {
  return cast(requireIntegers(input(index), inputName(index)).item(), DType::I64).size();
}

Size Node::count(size_t index) const {
  return requireSize(size(index), inputName(index) + " cannot be {0}");
}

Tensors Node::inputs() const {
  Tensors tensors{input(0)};
  for (size_t index = 1; index < operands.size(); ++index)
    tensors.push_back(input(index));
  return tensors;
}

std::optional<Sizes> Node::list(llvm::StringRef attribute, size_t index) const {
  if (has(index) && hasAttr(attribute))
    invalid("it has '{0}' both as an attribute and as an input", attribute);
  if (has(index))
    return requireIntegers(input(index), inputName(index)).sizes();
  if (hasAttr(attribute))
    return sizesOf(attr<Axes>(attribute));
  return std::nullopt;
}

const Attribute &Node::attribute(llvm::StringRef name) const {
  auto found = attributes.find(name);
  if (found == attributes.end())
    invalid("attribute '{0}' is missing", name);
  attributesRead.insert(found->first);
  return found->second;
}

static void requireWithin(llvm::StringRef attribute, int64_t value, int64_t least) {
  if (value < least || value > std::numeric_limits<int32_t>::max())
    invalid("attribute '{0}' cannot hold {1}", attribute, value);
}

int64_t Node::positive(llvm::StringRef name, std::optional<int64_t> fallback) const {
  int64_t value = fallback ? attrOr(name, *fallback) : attr<int64_t>(name);
  requireWithin(name, value, 1);
  return value;
}

Axes Node::ints(llvm::StringRef name, size_t count, int64_t fallback, int64_t least) const {
  Axes values = attrOr(name, Axes(count, fallback));
  if (values.size() != count)
    invalid("attribute '{0}' has {1} values, but needs {2}", name, values.size(), count);
  for (int64_t value : values)
    requireWithin(name, value, least);
  return values;
}

DType Node::dtype(llvm::StringRef name, std::optional<DType> fallback) const {
  if (fallback && attr(name, 0) == 0)
    return *fallback;
  std::optional<DType> named = dtypeWithCode(attr<int64_t>(name));
  if (!named)
    unsupported("attribute '{0}' asks for element type {1}, which is not supported", name,
                attr<int64_t>(name));
  return *named;
}

size_t Node::chosenAmong(llvm::StringRef name, llvm::ArrayRef<llvm::StringRef> spellings) const {
  std::string given = attrOr(name, spellings.front().str());
  const llvm::StringRef *found = llvm::find(spellings, given);
  if (found == spellings.end())
    invalid("attribute '{0}' is '{1}', but must be one of {2}", name, given,
            llvm::join(spellings, ", "));
  return found - spellings.begin();
}

bool Decisions::decide(Scalar condition) {
  // An answer is used up even if it has become known, so that the later ones keep their places.
  if (hasAnswer())
    return answers[used++];
  std::optional<int64_t> known = condition.knownInteger();
  if (!known)
    throw Undecided(condition);
  answers.push_back(*known != 0);
  return answers[used++];
}

} // namespace pliant::onnx
