//===- Marshal.cpp - Between a caller's values and a function's tensors ---===//

#include "runtime/execution/Marshal.h"

#include <algorithm>

namespace pliant::runtime {
namespace {

/// Copies the dimensions from `dimension` on into row-major order. Returns the end of the copy.
char *gather(const Call &call, const Value &tensor, size_t dimension, const char *from, char *to) {
  const int64_t width = byteWidth(tensor.dtype);
  if (dimension == tensor.sizes.size())
    return std::copy_n(from, width, to);
  const int64_t size = tensor.sizes[dimension], stride = tensor.strides[dimension];
  if (dimension + 1 == tensor.sizes.size() && stride == width)
    return call.copy(from, size * width, to);
  for (int64_t i = 0; i < size; ++i) {
    call.throwIfCancelled();
    to = gather(call, tensor, dimension + 1, from + i * stride, to);
  }
  return to;
}

char *copyDense(const Call &call, const Value &tensor, char *to) {
  return tensor.strides.empty() ? call.copy(tensor.data, tensor.bytes, to)
                                : gather(call, tensor, 0, tensor.data, to);
}

/// Checks one input, and appends its tensors to the call's arguments.
class InputPacker {
public:
  InputPacker(Call &call, const ValueSignature &port, size_t index)
      : call(call), port(port), index(index) {}

  void add(const Value *value) {
    if (port.isOptional) {
      if (value && value->kind == PLIANT_OPTIONAL)
        value = value->items.empty() ? nullptr : value->items[0].get();
      static constexpr bool kFlags[] = {false, true};
      call.addArgument(&kFlags[value ? 1 : 0], sizeof(bool), nullptr);
      if (!value)
        return port.isSequence ? addSequence({}) : addZeros();
    }
    if (!value || value->kind != (port.isSequence ? PLIANT_SEQUENCE : PLIANT_TENSOR)) {
      static constexpr const char *kKinds[] = {"a tensor", "a sequence", "an optional"};
      raise(PLIANT_INVALID_ARGUMENT, name(), " is ", value ? kKinds[value->kind] : "missing",
            ", but must be ", port.isSequence ? "a sequence of " : "a tensor, ", port.spellType());
    }
    port.isSequence ? addSequence(value->items) : addTensor(*value);
  }

private:
  std::string name() const {
    return port.name.empty() ? concat("input ", index) : concat("input '", port.name, "'");
  }

  void check(const Value &tensor, std::optional<size_t> item = std::nullopt) const {
    auto reject = [&](const auto &...problem) {
      raise(PLIANT_INVALID_ARGUMENT, item ? concat("item ", *item, " of ") : "", name(), problem...,
            "\n  note: it is ", nameOf(tensor.dtype), spell(tensor.sizes),
            ", and the function takes ", port.spellType());
    };
    const auto [type, number] = tensor.device;
    if (type != PLIANT_DEVICE_CPU &&
        (item || type != call.device().type || number != call.device().index))
      reject(" is on device ", number, " of DLPack type ", type, ", but must be on the CPU",
             item || call.device().type == PLIANT_DEVICE_CPU ? "" : " or on the module's GPU");
    if (tensor.dtype != port.dtype)
      reject(" has dtype ", nameOf(tensor.dtype), ", but must have dtype ", nameOf(port.dtype));
    if (port.hasAnyRank())
      return;
    if (tensor.sizes.size() != port.shape.size())
      reject(" has rank ", tensor.sizes.size(), ", but must have rank ", port.shape.size());
    for (size_t i = 0; i < port.shape.size(); ++i)
      if (const int64_t size = port.shape[i].size;
          size != Dimension::kDynamic && size != tensor.sizes[i])
        reject(" has size ", tensor.sizes[i], " in dimension ", i, ", but must have size ", size);
  }

  int64_t *allocateNumbers(size_t count) {
    return reinterpret_cast<int64_t *>(call.allocateTemporary(count * sizeof(int64_t)));
  }

  void addTensor(const Value &tensor) {
    check(tensor);
    char *data = tensor.data;
    const bool isOnDevice = data && tensor.device.type != PLIANT_DEVICE_CPU;
    if (isOnDevice && !tensor.strides.empty())
      raise(PLIANT_INVALID_ARGUMENT, name(), " is on the GPU, and so must be contiguous");
    const bool isAligned = reinterpret_cast<uintptr_t>(data) % byteWidth(tensor.dtype) == 0;
    if (!isOnDevice && (!data || !tensor.strides.empty() || !isAligned)) {
      data = call.allocateTemporary(tensor.bytes);
      copyDense(call, tensor, data);
    }
    call.addArgument(data, tensor.bytes, tensor.sizes.data(), isOnDevice);
  }

  void addZeros() {
    const std::span sizes(allocateNumbers(port.shape.size()), port.shape.size());
    for (size_t i = 0; i < sizes.size(); ++i)
      sizes[i] = std::max<int64_t>(port.shape[i].size, 0);
    const size_t bytes = bytesOf(sizes, byteWidth(port.dtype), PLIANT_INVALID_MODULE);
    call.addArgument(call.allocateZeros(bytes), bytes, sizes.data());
  }

  void addSequence(std::span<const ValueRef> items) {
    int64_t columns = 1 + std::ssize(port.shape);
    for (size_t i = 0; i < items.size(); ++i) {
      check(*items[i], i);
      columns = std::max(columns, 1 + std::ssize(items[i]->sizes));
    }
    const int64_t width = byteWidth(port.dtype);
    int64_t *table = allocateNumbers(items.size() * columns);
    std::fill_n(table, items.size() * columns, -1);
    int64_t elements = 0;
    size_t bytes = 0;
    for (size_t i = 0; i < items.size(); ++i) {
      table[i * columns] = elements;
      std::ranges::copy(items[i]->sizes, &table[i * columns + 1]);
      elements += static_cast<int64_t>(items[i]->bytes) / width;
      bytes = bytesOf({&elements, 1}, width, PLIANT_INVALID_ARGUMENT);
    }
    char *data = call.allocateTemporary(bytes), *end = data;
    for (const ValueRef &item : items)
      end = copyDense(call, *item, end);

    int64_t *sizes = allocateNumbers(3);
    std::ranges::copy(std::array{elements, std::ssize(items), columns}, sizes);
    call.addArgument(data, bytes, sizes);
    call.addArgument(table, items.size() * columns * sizeof(int64_t), sizes + 1);
  }

  Call &call;
  const ValueSignature &port;
  size_t index;
};

/// The items are views of `elements`, except one that overlaps an earlier one or comes before it.
ValueRef unpackSequence(const Call &call, Value &elements, const Value &table) {
  ValueRef sequence = Value::make(PLIANT_SEQUENCE);
  const int64_t width = byteWidth(elements.dtype), columns = table.sizes[1];
  const char *unshared = elements.data;
  for (int64_t i = 0; i < table.sizes[0]; ++i) {
    const Sizes row(reinterpret_cast<const int64_t *>(table.data) + i * columns, columns);
    Value &item = *sequence->items.emplace_back(Value::make(PLIANT_TENSOR));
    item.dtype = elements.dtype;
    item.sizes.assign(row.begin() + 1, std::find(row.begin() + 1, row.end(), -1));
    item.bytes = bytesOf(item.sizes, width, PLIANT_INVALID_MODULE);
    item.data = elements.data + row[0] * width;
    if (item.data >= unshared) {
      item.whole = elements.share();
      unshared = item.data + item.bytes;
      continue;
    }
    item.storage = Block::allocateUncounted(item.bytes);
    copyDense(call, item, item.storage.data());
    item.data = item.storage.data();
  }
  return sequence;
}

} // namespace

void prepareCall(Call &call, const FunctionSignature &signature, std::span<Value *const> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i)
    InputPacker(call, signature.inputs[i], i).add(inputs[i]);
  for (size_t i = 0; i < signature.outputs.size(); ++i) {
    const ValueSignature &port = signature.outputs[i];
    const bool isPart = port.isSequence || port.isOptional;
    const pliant_buffer *buffers = call.options.output_buffers;
    const pliant_buffer supplied = buffers && buffers[i].data ? buffers[i] : pliant_buffer{};
    if (isPart && supplied.data)
      raise(PLIANT_INVALID_ARGUMENT, "output '", port.name,
            "' is not a plain tensor, and so cannot go to a buffer");
    if (port.isOptional)
      call.results.push_back({DType::Bool, 0, true});
    call.results.push_back({port.dtype,
                            port.isSequence ? 1 : port.shape.size(),
                            isPart,
                            {static_cast<char *>(supplied.data), supplied.bytes}});
    if (port.isSequence)
      call.results.push_back({DType::I64, 2, true});
  }
}

void collectOutputs(Call &call, const FunctionSignature &signature, std::span<Value *> outputs) {
  auto result = call.results.begin();
  auto next = [&] { return std::move(result++->tensor); };
  for (size_t i = 0; i < outputs.size(); ++i) {
    const ValueSignature &port = signature.outputs[i];
    const bool present = !port.isOptional || *next()->data != 0;
    ValueRef value = next();
    if (port.isSequence)
      value = unpackSequence(call, *value, *next());
    if (port.isOptional) {
      ValueRef content = std::exchange(value, Value::make(PLIANT_OPTIONAL));
      if (present)
        value->items.push_back(std::move(content));
    }
    outputs[i] = value.release();
  }
}

} // namespace pliant::runtime
