//===- Reader.cpp - From protobuf messages to a Model ---------------------===//
// Protobuf's parser copies every string, and a model's weights are strings. So
// the fields that lead to a tensor's raw data are held back from it and opened
// one level at a time, which leaves the weights in the mapped file.
//===----------------------------------------------------------------------===//
#include "compiler/import/onnx/Interface.h"
#include "compiler/import/onnx/Model.h"
#include "compiler/import/onnx/ml/Domain.h"

#include "compiler/import/onnx/onnx-ml.pb.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/DataExtractor.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/SaveAndRestore.h"

namespace pliant::onnx {

using llvm::StringRef;
using ::onnx::AttributeProto;
using ::onnx::FunctionProto;
using ::onnx::GraphProto;
using ::onnx::ModelProto;
using ::onnx::NodeProto;
using ::onnx::SparseTensorProto;
using ::onnx::TensorProto;
using ::onnx::TypeProto;
using ::onnx::ValueInfoProto;

/// The payloads of the fields that were held back, by field number.
using HeldFields = std::map<uint64_t, std::vector<StringRef>>;

[[noreturn]] static void malformed() {
  invalid("this is not an ONNX model, or it is cut short or damaged");
}

/// Parses `bytes` into `message`, all but the length-delimited fields numbered `held`.
static HeldFields parseExcept(google::protobuf::MessageLite &message, StringRef bytes,
                              llvm::ArrayRef<int> held) {
  enum WireType : uint8_t { Varint = 0, Fixed64 = 1, Delimited = 2, Fixed32 = 5 };
  llvm::DataExtractor input(bytes, /*IsLittleEndian=*/true, /*AddressSize=*/8);
  llvm::DataExtractor::Cursor cursor(0);
  HeldFields fields;
  std::string rest;
  while (cursor && !input.eof(cursor)) {
    uint64_t start = cursor.tell(), tag = input.getULEB128(cursor);
    uint64_t number = tag >> 3, type = tag & 7;
    uint64_t length = type == Fixed64 ? 8 : 4;
    if (type != Fixed64 && type != Fixed32)
      length = input.getULEB128(cursor);
    StringRef payload = type == Varint ? "" : input.getBytes(cursor, length);
    if (type == Delimited && llvm::is_contained(held, number))
      fields[number].push_back(payload);
    else
      rest += bytes.slice(start, cursor.tell());
  }
  if (llvm::errorToBool(cursor.takeError()) || !message.ParseFromString(rest))
    malformed();
  return fields;
}

/// A field that is not repeated. Protobuf would merge several, as when two files are joined.
static StringRef only(const std::vector<StringRef> &payloads) {
  if (payloads.size() > 1)
    malformed();
  return payloads.empty() ? "" : payloads.front();
}

static bool isDefaultDomain(StringRef domain) { return domain.empty() || domain == "ai.onnx"; }

static std::string opName(const std::string &domain, const std::string &name,
                          const std::string &overload) {
  return (isDefaultDomain(domain) ? "" : domain + ".") + name +
         (overload.empty() ? "" : ":" + overload);
}

/// Of several, the specification has the highest count.
template <typename Message>
static int64_t opsetOf(const Message &message, int64_t fallback) {
  std::optional<int64_t> highest;
  for (const auto &opset : message.opset_import())
    if (isDefaultDomain(opset.domain()))
      highest = std::max(opset.version(), highest.value_or(0));
  return highest.value_or(fallback);
}

/// The types of the values that an attribute has. A writer may leave out a 0 or an empty list.
static llvm::SmallVector<AttributeProto::AttributeType, 1> typesHeld(const AttributeProto &proto,
                                                                     const HeldFields &fields) {
  using A = AttributeProto;
  const std::pair<bool, A::AttributeType> all[] = {
      {proto.has_f(), A::FLOAT},
      {proto.has_i(), A::INT},
      {proto.has_s(), A::STRING},
      {fields.contains(A::kTFieldNumber), A::TENSOR},
      {fields.contains(A::kGFieldNumber), A::GRAPH},
      {proto.has_sparse_tensor(), A::SPARSE_TENSOR},
      {proto.has_tp(), A::TYPE_PROTO},
      {!proto.floats().empty(), A::FLOATS},
      {!proto.ints().empty(), A::INTS},
      {!proto.strings().empty(), A::STRINGS},
      {!proto.tensors().empty(), A::TENSORS},
      {!proto.graphs().empty(), A::GRAPHS},
      {!proto.sparse_tensors().empty(), A::SPARSE_TENSORS},
      {!proto.type_protos().empty(), A::TYPE_PROTOS}};
  llvm::SmallVector<A::AttributeType, 1> held;
  for (const auto &[isHeld, type] : all)
    if (isHeld)
      held.push_back(type);
  return held;
}

static bool areEqual(const Constant &a, const Constant &b) {
  return a.dtype == b.dtype && a.shape == b.shape && a.data.read().data == b.data.read().data;
}

/// Adds the names that `graph` reads or returns, also in the graphs inside it.
static void collectUses(const Graph &graph, llvm::StringSet<> &used) {
  for (const Declaration &output : graph.outputs)
    used.insert(output.signature.name);
  for (const NodeDefinition &node : graph.nodes) {
    used.insert_range(node.inputs);
    for (const auto &[name, subgraph] : node.graphs)
      collectUses(*subgraph, used);
  }
}

/// Whether an output of `graph` is declared as the maps that a ZipMap would give.
static bool isZipped(const TypeProto &type, const Graph &graph) {
  return type.sequence_type().elem_type().has_map_type() &&
         llvm::any_of(graph.nodes,
                      [](const NodeDefinition &node) { return node.op == ml::kZipMap; });
}

static uint64_t countElements(llvm::ArrayRef<int64_t> shape) {
  std::optional<int64_t> count = 1;
  for (int64_t size : shape) {
    count = llvm::checkedMul(*count, size);
    if (size < 0 || !count || std::max(size, *count) > kLargestSize)
      invalid("its shape cannot have a size of {0}", size);
  }
  return *count;
}

/// The low `width` bytes of each number.
template <typename Numbers>
static Bytes lowBytes(const Numbers &numbers, size_t width) {
  std::string bytes;
  for (const auto &number : numbers)
    bytes.append(reinterpret_cast<const char *>(&number), width);
  return Bytes::owning(std::move(bytes));
}

/// The elements of a tensor that lists them as numbers.
static Bytes listedData(const TensorProto &tensor, DType dtype) {
  switch (dtype) {
  case DType::F32:
    return lowBytes(tensor.float_data(), sizeof(float));
  case DType::F64:
    return lowBytes(tensor.double_data(), sizeof(double));
  case DType::I64:
    return lowBytes(tensor.int64_data(), sizeof(int64_t));
  case DType::U32:
  case DType::U64:
    return lowBytes(tensor.uint64_data(), byteWidth(dtype));
  default:
    return lowBytes(tensor.int32_data(), byteWidth(dtype));
  }
}

/// Gives each of `count` elements, packed from the low bits up, a byte of its own.
static Weight unpacked(const Bytes &packed, uint64_t count, int bits) {
  return {count, [=] {
            std::string bytes(count, 0);
            for (uint64_t i = 0; i < count; ++i) {
              uint16_t window = 0;
              llvm::copy(packed.data.drop_front(i * bits / 8).take_front(sizeof window),
                         reinterpret_cast<char *>(&window));
              bytes[i] = static_cast<char>((window >> (i * bits % 8)) & ((1 << bits) - 1));
            }
            return Bytes::owning(std::move(bytes));
          }};
}

namespace {

class Reader {
public:
  explicit Reader(ModelFiles &files) : file(files.contents()), files(files) {}

  Model read() && {
    ModelProto proto;
    HeldFields fields =
        parseExcept(proto, {file.data.data(), file.data.size()},
                    {ModelProto::kGraphFieldNumber, ModelProto::kFunctionsFieldNumber});
    if (!fields.contains(ModelProto::kGraphFieldNumber))
      malformed();
    model.opset = opsetOf(proto, 0);
    model.hasDefaults = proto.ir_version() >= 4;
    GraphProto declared;
    model.graph = readGraph(only(fields[ModelProto::kGraphFieldNumber]), declared);
    model.interface = interfaceOf(proto, declared, model.graph);
    for (StringRef function : fields[ModelProto::kFunctionsFieldNumber])
      readFunction(function);
    return std::move(model);
  }

private:
  /// `proto` gets all but the nodes and the dense initializers.
  Graph readGraph(StringRef bytes, GraphProto &proto) {
    llvm::SaveAndRestore nested(depth, depth + 1);
    if (depth > kDeepestNesting)
      nestedTooDeeply();
    HeldFields fields = parseExcept(
        proto, bytes, {GraphProto::kNodeFieldNumber, GraphProto::kInitializerFieldNumber});

    Graph graph;
    graph.nodes = readNodes(fields[GraphProto::kNodeFieldNumber]);
    markSlopes(graph);
    for (const ValueInfoProto &output : proto.output())
      graph.outputs.push_back(isZipped(output.type(), graph)
                                  ? Declaration{{output.name()}}
                                  : readType(output.name(), output.type()));

    // An initializer that nothing uses may have any type, as a list of labels has.
    std::optional<llvm::StringSet<>> used;
    llvm::StringSet<> skipped;
    auto skips = [&](const TensorProto &tensor) {
      if (dtypeWithCode(tensor.data_type()))
        return false;
      if (!used)
        collectUses(graph, used.emplace());
      if (!used->contains(tensor.name()))
        skipped.insert(tensor.name());
      return skipped.contains(tensor.name());
    };
    auto add = [&](const std::string &name, const Constant &value) {
      if (auto [first, isNew] = graph.initializers.emplace(name, value);
          !isNew && !areEqual(first->second, value))
        invalid("two different initializers are called '{0}'", name);
    };
    for (StringRef encoded : fields[GraphProto::kInitializerFieldNumber])
      if (const auto [tensor, raw] = parseTensor(encoded); !skips(tensor))
        add(tensor.name(), readTensor(tensor, raw));
    for (const SparseTensorProto &sparse : proto.sparse_initializer())
      if (!skips(sparse.values()))
        add(sparse.values().name(), readSparse(sparse));

    for (const ValueInfoProto &input : proto.input())
      if (depth > 1 || !skipped.contains(input.name()))
        graph.inputs.push_back(readType(input.name(), input.type()));
    return graph;
  }

  void readFunction(StringRef bytes) {
    FunctionProto proto;
    HeldFields fields = parseExcept(
        proto, bytes, {FunctionProto::kNodeFieldNumber, FunctionProto::kAttributeProtoFieldNumber});
    Function function{.parameters = {proto.attribute().begin(), proto.attribute().end()},
                      .opset = opsetOf(proto, model.opset)};
    for (const std::string &name : proto.input())
      function.body.inputs.push_back({{name}});
    for (const std::string &name : proto.output())
      function.body.outputs.push_back({{name}});
    readAttributes(fields[FunctionProto::kAttributeProtoFieldNumber], function.defaults);
    for (const std::string &name : function.defaults.attributeNames())
      function.parameters.insert(name);
    {
      llvm::SaveAndRestore inside(parameters, &function.parameters);
      function.body.nodes = readNodes(fields[FunctionProto::kNodeFieldNumber]);
    }
    const std::string name = opName(proto.domain(), proto.name(), proto.overload());
    // Tools that merge models repeat the functions that both have.
    if (auto [first, isNew] = functionBytes.try_emplace(name, bytes); first->second != bytes)
      invalid("two different functions are called '{0}'", name);
    model.functions[name] = std::move(function);
  }

  std::vector<NodeDefinition> readNodes(llvm::ArrayRef<StringRef> encoded) {
    nodeCount += std::ssize(encoded);
    if (nodeCount > kMostNodes)
      tooManyNodes();
    std::vector<NodeDefinition> nodes;
    for (StringRef bytes : encoded) {
      NodeProto proto;
      HeldFields fields = parseExcept(proto, bytes, {NodeProto::kAttributeFieldNumber});
      nodes.push_back({.name = proto.name(),
                       .op = opName(proto.domain(), proto.op_type(), proto.overload()),
                       .inputs = {proto.input().begin(), proto.input().end()},
                       .outputs = {proto.output().begin(), proto.output().end()}});
      readAttributes(fields[NodeProto::kAttributeFieldNumber], nodes.back());
    }
    return nodes;
  }

  void readAttributes(llvm::ArrayRef<StringRef> encoded, NodeDefinition &node) {
    llvm::StringSet<> seen;
    for (StringRef bytes : encoded) {
      AttributeProto proto;
      HeldFields fields =
          parseExcept(proto, bytes, {AttributeProto::kTFieldNumber, AttributeProto::kGFieldNumber});
      // ONNX's checker leaves such names to the tools, for their own notes.
      if (proto.name().starts_with("__"))
        continue;
      const char *defect =
          seen.insert(proto.name()).second ? readAttribute(proto, fields, node) : "is given twice";
      if (defect)
        node.defect = "attribute '" + proto.name() + "' " + defect;
    }
  }

  /// Returns what is wrong with it, or null.
  const char *readAttribute(AttributeProto &proto, HeldFields &fields, NodeDefinition &node) {
    const auto held = typesHeld(proto, fields);
    if (!proto.ref_attr_name().empty()) {
      if (!parameters)
        return "refers to an attribute of a function, but is not inside one";
      node.references[proto.name()] = *parameters->insert(proto.ref_attr_name()).first;
      return nullptr;
    }
    // The first version of the format had no such field.
    if (proto.type() == AttributeProto::UNDEFINED && !held.empty())
      proto.set_type(held.front());
    if (llvm::any_of(held, [&](auto type) { return type != proto.type(); }))
      return "holds a value that is not of its declared type";

    if (proto.type() == AttributeProto::GRAPH) {
      GraphProto declared;
      node.graphs[proto.name()] =
          std::make_shared<Graph>(readGraph(only(fields[AttributeProto::kGFieldNumber]), declared));
    } else if (proto.type() == AttributeProto::TENSOR) {
      const auto [tensor, raw] = parseTensor(only(fields[AttributeProto::kTFieldNumber]));
      node.attributes[proto.name()] = readTensor(tensor, raw);
    } else if (std::optional<Attribute> value = readPlainAttribute(proto)) {
      node.attributes[proto.name()] = *value;
    } else {
      return "has no type that an operator takes";
    }
    return nullptr;
  }

  /// Nothing for the types that no supported op has.
  std::optional<Attribute> readPlainAttribute(const AttributeProto &proto) {
    switch (proto.type()) {
    case AttributeProto::INT:
      return proto.i();
    case AttributeProto::FLOAT:
      return double{proto.f()};
    case AttributeProto::STRING:
      return proto.s();
    case AttributeProto::INTS:
      return Axes(proto.ints().begin(), proto.ints().end());
    case AttributeProto::FLOATS:
      return Floats(proto.floats().begin(), proto.floats().end());
    case AttributeProto::STRINGS:
      return Strings(proto.strings().begin(), proto.strings().end());
    case AttributeProto::SPARSE_TENSOR:
      return readSparse(proto.sparse_tensor());
    case AttributeProto::TYPE_PROTO:
      return readType("", proto.tp()).signature;
    default:
      return std::nullopt;
    }
  }

  std::optional<DType> readDType(int code) {
    std::optional<DType> dtype = dtypeWithCode(code);
    if (!dtype)
      model.unsupportedTypes.insert(TensorProto::DataType_IsValid(code)
                                        ? StringRef(TensorProto::DataType_Name(code)).lower()
                                        : "number " + std::to_string(code));
    return dtype;
  }

  Declaration readType(const std::string &name, const TypeProto &outer) {
    Declaration declared{{name}};
    ValueSignature &signature = declared.signature;
    signature.isOptional = outer.has_optional_type();
    const TypeProto &content = signature.isOptional ? outer.optional_type().elem_type() : outer;
    signature.isSequence = content.has_sequence_type();
    const TypeProto &item = signature.isSequence ? content.sequence_type().elem_type() : content;
    if (item.value_case() != TypeProto::VALUE_NOT_SET && !item.has_tensor_type())
      model.unsupportedTypes.insert("the container type of '" + name + "'");

    const TypeProto::Tensor &tensor = item.tensor_type();
    declared.hasType = tensor.elem_type() != TensorProto::UNDEFINED;
    if (declared.hasType)
      signature.dtype = readDType(tensor.elem_type()).value_or(DType::U8);
    declared.hasRank = tensor.has_shape();
    if (signature.isSequence && !declared.hasRank)
      signature.shape.push_back({.label = ValueSignature::kAnyRank});
    for (const auto &dimension : tensor.shape().dim()) {
      // Some exporters write -1 for an unknown size.
      bool isStatic = dimension.has_dim_value() && dimension.dim_value() >= 0;
      signature.shape.push_back(isStatic ? Dimension{.size = dimension.dim_value()}
                                         : Dimension{.label = dimension.dim_param()});
    }
    return declared;
  }

  /// The message without its raw data, and that data.
  std::pair<TensorProto, Bytes> parseTensor(StringRef bytes) const {
    TensorProto proto;
    HeldFields fields = parseExcept(proto, bytes, {TensorProto::kRawDataFieldNumber});
    StringRef raw = only(fields[TensorProto::kRawDataFieldNumber]);
    return {proto, {{raw.data(), raw.size()}, file.owner}};
  }

  Constant readTensor(const TensorProto &proto, Bytes data) try {
    std::optional<DType> dtype = readDType(proto.data_type());
    if (!dtype)
      return {DType::U8, {0}, Bytes()};
    Axes shape(proto.dims().begin(), proto.dims().end());
    uint64_t count = countElements(shape);
    int bits = *dtype == DType::Bool ? 8 : bitWidth(*dtype);
    bool isExternal = proto.data_location() == TensorProto::EXTERNAL;
    // A listed number holds as many whole elements as fit in a byte.
    if (!isExternal && data.data.empty() && bits > 4)
      bits = 8 * byteWidth(*dtype);
    uint64_t length = llvm::divideCeil(count * bits, 8);

    if (proto.has_segment())
      unsupported("it is stored in segments");
    Bytes listed = listedData(proto, *dtype);
    if (int{isExternal} + int{!data.data.empty()} + int{!listed.data.empty()} > 1)
      invalid("it has its data in more than one form");
    if (isExternal)
      data = readExternal(proto, length);
    else if (data.data.empty())
      data = listed;
    if (data.data.size() != length)
      invalid("it has {0} bytes of data, but its shape needs {1}", data.data.size(), length);
    return {*dtype, shape, bits < 8 ? unpacked(data, count, bits) : Weight(data)};
  } catch (const CompileError &error) {
    throw error.at("tensor '" + proto.name() + "'");
  }

  Bytes readExternal(const TensorProto &proto, uint64_t length) {
    std::string location;
    uint64_t offset = 0;
    for (const auto &entry : proto.external_data()) {
      StringRef value = entry.value();
      if (!llvm::is_contained({"location", "offset", "length", "checksum", "basepath"},
                              entry.key()))
        invalid("its external data has the unknown key '{0}'", entry.key());
      if (entry.key() == "location")
        location = value;
      else if ((entry.key() == "offset" && value.getAsInteger(10, offset)) ||
               (entry.key() == "length" && value.getAsInteger(10, length)))
        invalid("its {0} is '{1}', which is not a number of bytes", entry.key(), value);
    }
    return files.readData(location, offset, length);
  }

  Constant readSparse(const SparseTensorProto &proto) {
    Constant values = readTensor(proto.values(), Bytes::owning(proto.values().raw_data()));
    Constant indices = readTensor(proto.indices(), Bytes::owning(proto.indices().raw_data()));
    Axes shape(proto.dims().begin(), proto.dims().end());
    uint64_t count = countElements(shape), width = byteWidth(values.dtype);
    constexpr uint64_t kLargestDense = uint64_t{1} << 31;
    if (count * width > kLargestDense)
      unsupported("sparse tensor '{0}' would take over 2 GiB when dense", proto.values().name());

    // An index is either a position in the flattened tensor, or one coordinate for each axis.
    Axes sizes = indices.shape.size() == 1 ? Axes{static_cast<int64_t>(count)} : shape;
    uint64_t stored = countElements(values.shape);
    if (indices.dtype != DType::I64 || countElements(indices.shape) != stored * sizes.size())
      invalid("the indices of sparse tensor '{0}' do not match its values", proto.values().name());
    Bytes valueBytes = values.data.read(), indexBytes = indices.data.read();
    const char *next = indexBytes.data.data();
    std::string dense(count * width, 0);
    llvm::DenseSet<uint64_t> taken;
    for (uint64_t i = 0; i < stored; ++i) {
      uint64_t position = 0;
      for (int64_t size : sizes) {
        auto index = llvm::support::endian::readNext<int64_t, llvm::endianness::little>(next);
        if (index < 0 || index >= size)
          invalid("sparse tensor '{0}' has the index {1} for a size of {2}", proto.values().name(),
                  index, size);
        position = position * size + index;
      }
      if (!taken.insert(position).second)
        invalid("sparse tensor '{0}' has two values for one element", proto.values().name());
      llvm::copy(valueBytes.data.slice(i * width, width), &dense[position * width]);
    }
    return {values.dtype, shape, Bytes::owning(std::move(dense))};
  }

  const Bytes &file;
  ModelFiles &files;
  Model model;
  std::map<std::string, StringRef> functionBytes;
  /// Those of the function that is being read, if any.
  std::set<std::string> *parameters = nullptr;
  int64_t nodeCount = 0;
  int depth = 0;
};

} // namespace

Model readModel(ModelFiles &files) { return Reader(files).read(); }

} // namespace pliant::onnx
