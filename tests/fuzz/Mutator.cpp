//===- Mutator.cpp - Change a model so that it still parses ---------------===//
// Nearly every change to a random byte ends in the parser. These reach the
// operators: another attribute, operand, type or shape, in a well-formed file.
//===----------------------------------------------------------------------===//

#include "compiler/import/onnx/onnx-ml.pb.h"

#include "llvm/ADT/StringExtras.h"

#include <random>

extern "C" size_t LLVMFuzzerMutate(char *data, size_t size, size_t capacity);

namespace {

class Mutator {
public:
  explicit Mutator(unsigned seed) : random(seed) {}

  bool oneIn(size_t count) { return below(count) == 0; }

  void mutate(onnx::GraphProto &graph) {
    if (oneIn(3) && graph.input_size() > 0)
      return mutate(*pick(*graph.mutable_input()).mutable_type()->mutable_tensor_type());
    if (oneIn(4) && graph.initializer_size() > 0)
      return mutate(pick(*graph.mutable_initializer()));
    if (graph.node_size() == 0)
      return;
    onnx::NodeProto &node = pick(*graph.mutable_node());
    const onnx::NodeProto other = pick(graph.node());
    if (!oneIn(3) && node.attribute_size() > 0)
      return mutate(*node.mutable_attribute(), [&](auto &attribute) { mutate(attribute); });
    if (oneIn(4))
      return node.set_op_type(other.op_type());
    mutate(*(oneIn(4) ? node.mutable_output() : node.mutable_input()), [&](std::string &name) {
      name = oneIn(4) || other.input_size() == 0 ? "" : pick(other.input());
    });
  }

  void mutate(std::string &text) {
    std::vector<llvm::StringRef> words = wordsOf(text);
    if (words.empty())
      return;
    const llvm::StringRef word = pick(words);
    std::string replacement = replacementFor(word, words);
    size_t begin = word.data() - text.data(), end = begin + word.size();
    const size_t open = text.rfind(kTensor, begin), close = text.find('>', open);
    if (close == std::string::npos || close < end)
      return void(text.replace(begin, word.size(), replacement));
    const std::string type = text.substr(open, close + 1 - open);
    replacement = text.substr(open, begin - open) + replacement + text.substr(end, close + 1 - end);
    replaceType(text, type, oneIn(3) ? withOtherRank(type) : replacement);
  }

private:
  static constexpr llvm::StringRef kTensor = "tensor<";

  size_t below(size_t count) { return random() % count; }
  auto pick(auto &&items) -> decltype(items[0]) { return items[below(items.size())]; }

  int64_t number() {
    static constexpr std::array<int64_t, 8> kFar{
        64, 1000, INT32_MAX, INT32_MIN, int64_t{1} << 32, int64_t{1} << 56, INT64_MAX, INT64_MIN};
    return oneIn(4) ? pick(kFar) : static_cast<int64_t>(below(12)) - 3;
  }

  /// Among them are the infinities and NaN.
  float fraction() { return static_cast<float>(number()) / static_cast<float>(below(3)); }

  /// Drops, repeats or changes one item.
  void mutate(auto &items, auto change) {
    if (items.empty())
      change(*items.Add());
    else if (oneIn(8))
      items.erase(items.begin() + below(items.size()));
    else if (auto item = pick(items); oneIn(8))
      *items.Add() = item;
    else
      change(pick(items));
  }

  void mutateNumbers(auto &numbers) {
    mutate(numbers, [&](auto &item) { item = number(); });
  }

  void mutate(onnx::TypeProto::Tensor &type) {
    if (oneIn(4))
      return type.set_elem_type(static_cast<int>(below(onnx::TensorProto::DataType_ARRAYSIZE)));
    mutate(*type.mutable_shape()->mutable_dim(), [&](auto &dimension) {
      oneIn(3) ? dimension.set_dim_param(oneIn(2) ? "m" : "n") : dimension.set_dim_value(number());
    });
  }

  void mutate(onnx::TensorProto &tensor) {
    std::string &bytes = *tensor.mutable_raw_data();
    if (const int64_t value = number(); bytes.size() >= sizeof value && !oneIn(4))
      return void(std::memcpy(&bytes[below(bytes.size() / 8) * 8], &value, sizeof value));
    if (bytes.empty())
      tensor.clear_raw_data();
    mutateNumbers(*(oneIn(4) ? tensor.mutable_dims() : tensor.mutable_int64_data()));
    if (tensor.dims_size() == 1 && tensor.int64_data_size() > 0)
      tensor.set_dims(0, tensor.int64_data_size());
  }

  void mutate(onnx::AttributeProto &attribute) {
    if (attribute.has_g())
      mutate(*attribute.mutable_g());
    else if (attribute.has_t())
      mutate(*attribute.mutable_t());
    else if (attribute.has_f())
      attribute.set_f(fraction());
    else if (attribute.has_i())
      attribute.set_i(number());
    else if (attribute.floats_size() > 0)
      mutate(*attribute.mutable_floats(), [&](float &item) { item = fraction(); });
    else if (attribute.strings_size() > 0)
      mutate(*attribute.mutable_strings(), [&](auto &item) { item = pick(attribute.strings()); });
    else
      mutateNumbers(*attribute.mutable_ints());
  }

  /// With more or fewer sizes, or with no rank.
  std::string withOtherRank(llvm::StringRef type) {
    const llvm::StringRef rest = type.drop_front(kTensor.size());
    const llvm::StringRef element = rest.ltrim("0123456789?*x");
    llvm::SmallVector<llvm::StringRef> sizes;
    rest.drop_back(element.size()).split(sizes, 'x', -1, /*KeepEmpty=*/false);
    sizes.resize(below(sizes.size() + 3), oneIn(2) ? "?" : "1");
    if (oneIn(6))
      sizes = {"*"};
    sizes.push_back(element);
    return kTensor.str() + llvm::join(sizes, "x");
  }

  /// Mostly wherever it stands, as the uses of a value have to agree. A change to only some places
  /// may set one value apart from the others of its type.
  void replaceType(std::string &text, llvm::StringRef type, llvm::StringRef replacement) {
    const bool everywhere = !oneIn(3);
    for (size_t at = 0; (at = text.find(type, at)) != std::string::npos;) {
      const llvm::StringRef chosen = everywhere || oneIn(2) ? replacement : type;
      text.replace(at, type.size(), chosen);
      at += chosen.size();
    }
  }

  /// Names and numbers. In a shape, each size and the element type are words of their own.
  static std::vector<llvm::StringRef> wordsOf(llvm::StringRef text) {
    std::vector<llvm::StringRef> words;
    auto isInName = [](char c) { return llvm::isAlnum(c) || llvm::StringRef("%@_.").contains(c); };
    auto startsWord = [&](char c) { return c == '?' || isInName(c); };
    while (!(text = text.drop_until(startsWord)).empty()) {
      const auto continues = llvm::isDigit(text.front()) ? llvm::isDigit : +isInName;
      words.push_back(text.starts_with("?") ? text.take_front() : text.take_while(continues));
      text = text.drop_front(words.back().size());
      text.consume_front("x");
    }
    return words;
  }

  std::string replacementFor(llvm::StringRef word, const std::vector<llvm::StringRef> &words) {
    if (llvm::isDigit(word.front()) || word == "?") {
      const std::string other = std::to_string(number());
      const std::array<std::string, 4> oddities{"?", "", word.str() + "x" + other,
                                                word.str() + "," + other};
      return oneIn(3) ? pick(oddities) : other;
    }
    static constexpr std::array kTypes{"f32", "i1",  "i4",    "i8",  "i16",  "i32", "i48",
                                       "i64", "ui8", "index", "f16", "bf16", "f64"};
    if (llvm::is_contained(kTypes, word))
      return pick(kTypes);
    auto isAlike = [&](llvm::StringRef other) { return other.front() == word.front(); };
    return pick(llvm::to_vector(llvm::make_filter_range(words, isAlike))).str();
  }

  std::minstd_rand random;
};

} // namespace

extern "C" size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t capacity, unsigned seed) {
  Mutator mutator(seed);
  // Bytecode has no words, and a change to one of its bytes often leaves it well-formed.
  if (mutator.oneIn(5) || llvm::StringRef(data, size).starts_with("ML\xEFR"))
    return LLVMFuzzerMutate(data, size, capacity);
  std::string contents(data, size);
  if (onnx::ModelProto model; contents.starts_with('\x08') && model.ParseFromString(contents)) {
    mutator.mutate(*model.mutable_graph());
    contents = model.SerializeAsString();
  } else {
    mutator.mutate(contents);
  }
  return contents.copy(data, capacity);
}
