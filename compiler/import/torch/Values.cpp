//===- Values.cpp - What a PyTorch program computes with ------------------===//
#include "compiler/import/torch/Values.h"

#include "compiler/import/Crossing.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace pliant::torch {

Value::Value(Scalar number) {
  DType dtype = number.dtype();
  content = cast(number, isFloat(dtype) ? DType::F64 : isInteger(dtype) ? DType::I64 : dtype);
}

Value::Value(const Tensor &tensor) {
  if (tensor.exists())
    content = tensor;
}

Value::Value(const Array &array) : Value(array.real) {
  if (array.isComplex())
    content = array;
}

Value Value::optional(Scalar present) const {
  Value result = *this;
  result.presence = present;
  return result;
}

template <typename T>
static const T &expect(const Value &value, const char *kind) {
  if (value.is<Array>())
    unsupported("complex tensors are not supported here");
  if (value.is<Quantized>())
    unsupported("quantized tensors are not supported here; dequantize it, or take its int_repr");
  if (!value.is<T>())
    invalid("expected {0}, but found {1}", kind, value.str());
  return *value.as<T>();
}

Tensor Value::tensor() const { return expect<Tensor>(*this, "a tensor"); }
const std::string &Value::text() const { return expect<std::string>(*this, "a string"); }

Scalar Value::number() const {
  return is<Tensor>() ? Value(tensor().item()).number() : expect<Scalar>(*this, "a number");
}

const Values &Value::items() const {
  if (is<Sequence>())
    unsupported("the length of this list must be known at compile time");
  return expect<Values>(*this, "a list");
}

Sequence Value::sequence() const {
  if (is<Sequence>())
    return *as<Sequence>();
  Tensors tensors = llvm::map_to_vector<4>(items(), std::mem_fn(&Value::tensor));
  return {tensors.empty() ? DType::F32 : tensors.front().dtype(), tensors};
}

std::string Value::str() const {
  if (isOptional())
    return "optionally " + unwrapped().str();
  if (const auto *number = as<Scalar>()) {
    if (std::optional<int64_t> known = number->knownInteger())
      return number->dtype() != DType::Bool ? std::to_string(*known) : *known ? "True" : "False";
    if (std::optional<double> known = number->knownFloat())
      return llvm::formatv("{0}", *known);
    return number->dtype() == DType::I64 ? number->size().str()
                                         : (isFloat(number->dtype()) ? "a float" : "a bool");
  }
  if (is<Values>())
    return "[" + llvm::join(llvm::map_range(items(), std::mem_fn(&Value::str)), ", ") + "]";
  if (is<Tensor>())
    return tensor().str();
  if (is<Array>())
    return as<Array>()->str();
  if (is<Quantized>())
    return "quantized " + as<Quantized>()->codes.str();
  if (is<std::string>())
    return "'" + text() + "'";
  if (is<Sequence>())
    return "a list of " + std::string(nameOf(sequence().dtype())) + " tensors";
  return is<None>() ? "None" : is<Reference>() ? "a mutable value" : "an uninitialized value";
}

//===----------------------------------------------------------------------===//
// Crossing the edge of a region
//===----------------------------------------------------------------------===//

namespace {

/// How the values that meet in one place are spread over tensors.
class Layout {
public:
  /// Makes room for `value` too. Returns whether that changed anything.
  bool widen(const Value &value) {
    if (value.is<Uninitialized>())
      return false;
    bool changed = !isOptional && (value.isOptional() || value.is<None>());
    isOptional |= changed;
    if (value.is<None>())
      return changed;
    if (kind == Kind::Nothing) {
      adopt(value);
      return true;
    }
    if (kind == Kind::Items && value.is<Values>() && value.items().size() == items.size()) {
      for (auto [layout, item] : llvm::zip_equal(items, value.items()))
        changed |= layout.widen(item);
      return changed;
    }
    if ((kind == Kind::Items || kind == Kind::Sequence) && !value.is<Tensor>())
      return widenToSequence(value) || changed;
    if (kind != kindOf(value) || (kind == Kind::Text && text != value.text()))
      unsupported("{0} and {1} cannot meet in one variable", text, value.str());
    return changed;
  }

  void appendTensors(const Value &value, Tensors &tensors) const {
    bool isAbsent = value.is<None>() || value.is<Uninitialized>();
    if (isOptional && kind != Kind::Nothing)
      tensors.push_back(full({}, value.isPresent()));
    if (kind == Kind::Items) {
      for (auto [index, layout] : llvm::enumerate(items))
        layout.appendTensors(isAbsent ? Value(Uninitialized()) : value.items()[index], tensors);
    } else if (kind == Kind::Sequence) {
      bool isEmpty = isAbsent || (value.is<Values>() && value.items().empty());
      Sequence::Packed packed = (isEmpty ? Sequence(dtype, {}) : value.sequence()).pack(rank);
      tensors.append({packed.elements, packed.table});
    } else if (kind == Kind::Number || kind == Kind::Tensor) {
      if (isAbsent)
        tensors.push_back(zeros(Shape(rank, 0), dtype));
      else
        tensors.push_back(kind == Kind::Number ? full({}, value.number()) : value.tensor());
    }
  }

  /// Takes its tensors off the front.
  Value takeValue(llvm::ArrayRef<Tensor> &tensors) const {
    if (kind == Kind::Nothing)
      return isOptional ? Value() : Uninitialized();
    Scalar present = isOptional ? tensors.consume_front().item() : Scalar();
    return takeContent(tensors).optional(present);
  }

private:
  enum class Kind : uint8_t { Nothing, Number, Tensor, Text, Items, Sequence };

  static Kind kindOf(const Value &value) {
    if (value.is<Scalar>() || value.is<Tensor>())
      return value.is<Scalar>() ? Kind::Number : Kind::Tensor;
    if (value.is<std::string>())
      return Kind::Text;
    return value.is<Values>() ? Kind::Items : Kind::Sequence;
  }

  void adopt(const Value &value) {
    kind = kindOf(value);
    text = kind == Kind::Text ? value.text() : value.str();
    if (kind == Kind::Number) {
      dtype = value.number().dtype();
    } else if (kind == Kind::Tensor) {
      dtype = value.tensor().dtype();
      rank = value.tensor().rank();
    } else if (kind == Kind::Items) {
      for (const Value &item : value.items())
        items.emplace_back().widen(item);
    } else if (kind == Kind::Sequence) {
      dtype = value.sequence().dtype();
      rank = value.sequence().itemRank().value_or(0);
    }
  }

  bool widenToSequence(const Value &value) {
    Layout other;
    other.adopt(value);
    std::vector<Layout> all = itemLayouts();
    llvm::append_range(all, other.itemLayouts());
    for (const Layout &item : all)
      if (item.kind != Kind::Tensor || item.isOptional || item.dtype != all[0].dtype ||
          item.rank != all[0].rank)
        unsupported("{0} and {1} cannot meet in one variable: a list whose length depends on the "
                    "run must hold tensors of one dtype and rank",
                    text, value.str());
    dtype = all[0].dtype;
    rank = all[0].rank;
    return std::exchange(kind, Kind::Sequence) != Kind::Sequence;
  }

  std::vector<Layout> itemLayouts() const {
    if (kind == Kind::Items)
      return items;
    Layout item = *this;
    item.isOptional = false;
    item.kind = kind == Kind::Sequence ? Kind::Tensor : Kind::Nothing;
    return {item};
  }

  Value takeContent(llvm::ArrayRef<Tensor> &tensors) const {
    if (kind == Kind::Text)
      return text;
    if (kind == Kind::Items) {
      Values taken;
      for (const Layout &item : items)
        taken.push_back(item.takeValue(tensors));
      return Value::listOf(taken);
    }
    Tensor first = tensors.consume_front();
    if (kind == Kind::Sequence)
      return Sequence({first, tensors.consume_front()});
    return kind == Kind::Number ? Value(first.item()) : first;
  }

  Kind kind = Kind::Nothing;
  bool isOptional = false;
  /// Of a number, a tensor or a sequence's items.
  DType dtype = DType::F32;
  int64_t rank = 0;
  std::vector<Layout> items;
  /// A string itself, or else the first value, for errors.
  std::string text;
};

/// The first values of each attempt may widen the layout freely, as nothing has been built on it.
class Crossing {
public:
  Tensors toTensors(const Values &values) {
    if (count.value_or(values.size()) != values.size())
      invalid("expected {0} values, but found {1}", *count, values.size());
    count = values.size();
    Value all = Value::listOf(values);
    bool mayWiden = std::exchange(isFirst, false);
    if (layout.widen(all) && !mayWiden) {
      isFirst = true;
      throw Widened();
    }
    Tensors tensors;
    layout.appendTensors(all, tensors);
    return tensors;
  }

  Values toValues(llvm::ArrayRef<Tensor> tensors) const {
    return layout.takeValue(tensors).items();
  }

private:
  Layout layout;
  std::optional<size_t> count;
  bool isFirst = true;
};

} // namespace

Values branchValues(Scalar condition, llvm::function_ref<Values()> ifTrue,
                    llvm::function_ref<Values()> ifFalse) {
  return branchAcross<Crossing>(condition, ifTrue, ifFalse);
}

Values loopValues(const Values &initial, llvm::function_ref<Scalar(const Values &)> test,
                  llvm::function_ref<Values(const Values &)> step) {
  return loopAcross<Crossing>(initial, test, step);
}

} // namespace pliant::torch
