#include "onnx/file.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <protozero/pbf_reader.hpp>

#include "onnx/storage.h"
#include "support/diagnostic.h"
#include "support/phrases.h"

// The numbers of the fields are those of onnx.proto.
namespace tw::onnx {
namespace {

using model::ConstantRef;
using protozero::pbf_wire_type;

constexpr int kDeepestGraph = 32;

[[noreturn]] void refuse_file(std::string_view why) {
  fail(Code::Syntax, fmt::format("this is not a whole ONNX model: {}", printable(std::string(why))), {},
       "it must be in ONNX's binary form: not text, an archive or a Git LFS pointer. If it is, get it again");
}

/// The fields of one message. protozero only asserts that a field has the type which is asked for.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : reader_(bytes.data(), bytes.size()) {}

  bool next() {
    if (std::exchange(is_unread_, true)) reader_.skip();
    return reader_.next();
  }
  [[nodiscard]] bool is(uint32_t number) const { return reader_.tag() == number; }

  std::string_view bytes() {
    const protozero::data_view view = take(pbf_wire_type::length_delimited).get_view();
    return {view.data(), view.size()};
  }
  std::string text() { return std::string(bytes()); }
  int64_t integer() { return take(pbf_wire_type::varint).get_int64(); }

  /// A repeated field may come packed, or one at a time.
  void add_integers(std::vector<int64_t>& list) {
    if (reader_.wire_type() == pbf_wire_type::varint) {
      list.push_back(integer());
      return;
    }
    for (const int64_t value : take(pbf_wire_type::length_delimited).get_packed_int64()) list.push_back(value);
  }

  template <typename Real>
  void add_reals(std::string& data) {
    if (reader_.wire_type() == pbf_wire_type::length_delimited) {
      data += bytes();
      return;
    }
    const uint64_t bits =
        sizeof(Real) == 4 ? take(pbf_wire_type::fixed32).get_fixed32() : take(pbf_wire_type::fixed64).get_fixed64();
    data.append(reinterpret_cast<const char*>(&bits), sizeof(Real));
  }

 private:
  protozero::pbf_reader& take(pbf_wire_type type) {
    if (reader_.wire_type() != type) refuse_file("a field has the wrong encoding");
    is_unread_ = false;
    return reader_;
  }

  protozero::pbf_reader reader_;
  bool is_unread_ = false;
};

/// The last field of this number.
std::optional<std::string_view> find_message(std::string_view bytes, uint32_t number) {
  std::optional<std::string_view> found;
  for (Fields fields(bytes); fields.next();) {
    if (fields.is(number)) found = fields.bytes();
  }
  return found;
}

std::string own_domain(std::string domain) { return domain == "ai.onnx" ? "" : std::move(domain); }

void read_opset(std::string_view bytes, int64_t& opset) {
  if (!own_domain(std::string(find_message(bytes, 1).value_or(""))).empty()) return;
  for (Fields fields(bytes); fields.next();) {
    if (fields.is(2)) opset = fields.integer();
  }
}

Dimension read_dimension(std::string_view bytes) {
  Dimension dimension;
  for (Fields fields(bytes); fields.next();) {
    if (fields.is(1)) dimension.extent = fields.integer();
    if (fields.is(2)) dimension.name = fields.text();
  }
  // Some exporters write -1 for one that is unknown.
  if (dimension.extent < 0) dimension.extent.reset();
  return dimension;
}

struct StoredTensor {
  std::string name;
  int64_t type = 0;
  std::vector<int64_t> shape;
  std::optional<std::string_view> raw;
  std::string reals;
  std::vector<int64_t> integers;
  std::map<std::string, std::string> external;
  bool is_external = false;
};

StoredTensor read_stored_tensor(std::string_view bytes) {
  StoredTensor tensor;
  for (Fields fields(bytes); fields.next();) {
    if (fields.is(1)) fields.add_integers(tensor.shape);
    if (fields.is(2)) tensor.type = fields.integer();
    if (fields.is(4)) fields.add_reals<float>(tensor.reals);
    if (fields.is(5) || fields.is(7) || fields.is(11)) fields.add_integers(tensor.integers);
    if (fields.is(8)) tensor.name = fields.text();
    if (fields.is(9)) tensor.raw = fields.bytes();
    if (fields.is(10)) fields.add_reals<double>(tensor.reals);
    if (fields.is(14)) tensor.is_external = fields.integer() == 1;
    if (!fields.is(13)) continue;
    const std::string_view entry = fields.bytes();
    tensor.external[std::string(find_message(entry, 1).value_or(""))] = find_message(entry, 2).value_or("");
  }
  return tensor;
}

class Reader {
 public:
  /// `own` is the file whose contents these are, if there is one.
  Reader(std::string_view contents, std::shared_ptr<const OpenFile> own, std::string path)
      : contents_(contents), own_(std::move(own)), path_(std::move(path)) {}

  File read() {
    try {
      for (Fields fields(contents_); fields.next();) {
        if (fields.is(8)) read_opset(fields.bytes(), file_.opset);
        if (fields.is(25)) read_function(fields.bytes());
      }
      const std::optional<std::string_view> graph = find_message(contents_, 7);
      if (!graph) refuse_file("it has no graph");
      if (!find_message(contents_, 8)) refuse_file("it names no opset");
      file_.graph = read_graph(*graph, 0);
    } catch (const protozero::end_of_buffer_exception&) {
      refuse_file("it ends inside a field");
    } catch (const protozero::exception&) {
      refuse_file("its bytes are not Protocol Buffers");
    }
    return std::move(file_);
  }

 private:
  std::optional<ScalarType> supported_type(int64_t number) {
    const std::optional<ScalarType> type = element_type(number);
    if (!type) file_.unsupported.push_back("the type " + element_type_name(number));
    return type;
  }

  static ConstantRef in_file(model::TensorType type, std::shared_ptr<const OpenFile> file, int64_t offset) {
    const int64_t bytes = type.bytes();
    return std::make_shared<const model::Constant>(
        std::move(type), [kept = std::move(file), offset, bytes](std::byte* to) { kept->read(offset, bytes, to); });
  }

  ConstantRef read_external(StoredTensor& stored, model::TensorType type) {
    if (!own_) fail(Code::Io, "a model that is given as bytes cannot have external data", {}, "load it by its path");
    const auto number = [&](const char* key, int64_t value) {
      const std::string& text = stored.external[key];
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
      if (!text.empty() && (error != std::errc() || end != text.data() + text.size() || value < 0))
        refuse_file(fmt::format("the {} of '{}' is not a number of bytes", key, stored.name));
      return value;
    };
    const std::string& location = stored.external["location"];
    std::shared_ptr<const OpenFile>& file = external_[location];
    if (!file) file = std::make_shared<const OpenFile>(external_path(path_, location));
    const int64_t offset = number("offset", 0);
    if (number("length", type.bytes()) != type.bytes() || type.bytes() > file->size() - offset)
      refuse_file(fmt::format("'{}' does not hold the {} of '{}'", location, to_string(type), stored.name));
    return in_file(std::move(type), file, offset);
  }

  ConstantRef read_tensor(StoredTensor stored) {
    const std::optional<ScalarType> element = supported_type(stored.type);
    if (!element) return nullptr;
    if (std::ssize(stored.shape) > kHighestRank ||
        std::ranges::any_of(stored.shape, [](int64_t extent) { return extent < 0; }))
      refuse_file(fmt::format("the shape of '{}' is impossible", stored.name));
    model::TensorType type{*element, stored.shape};
    if (stored.is_external) return read_external(stored, std::move(type));
    // Halves come as integers too, which hold their bits.
    for (const int64_t& value : stored.integers)
      stored.reals.append(reinterpret_cast<const char*>(&value), static_cast<size_t>(bytes_of(*element)));
    const std::string_view data = stored.raw.value_or(stored.reals);
    if (std::ssize(data) != type.bytes())
      refuse_file(fmt::format("'{}' is {}, and has {} bytes", stored.name, to_string(type), data.size()));
    if (own_ && stored.raw && type.count() > 1) return in_file(std::move(type), own_, data.data() - contents_.data());
    return make_constant(std::move(type), std::string(data));
  }

  Port read_port(std::string_view bytes) {
    Port port{std::string(find_message(bytes, 1).value_or(""))};
    const std::string_view type = find_message(bytes, 2).value_or("");
    for (Fields fields(type); fields.next();) {
      if (fields.is(4) || fields.is(5)) file_.unsupported.emplace_back("sequences and maps");
      if (fields.is(8)) file_.unsupported.emplace_back("sparse tensors");
      if (fields.is(9)) file_.unsupported.emplace_back("optional values");
    }
    for (Fields fields(find_message(type, 1).value_or("")); fields.next();) {
      if (const int64_t number = fields.is(1) ? fields.integer() : 0; number != 0) port.type = supported_type(number);
      if (!fields.is(2)) continue;
      std::vector<Dimension>& shape = port.shape.emplace();
      for (Fields dimensions(fields.bytes()); dimensions.next();) {
        if (dimensions.is(1)) shape.push_back(read_dimension(dimensions.bytes()));
      }
    }
    return port;
  }

  void read_attribute(std::string_view bytes, Attributes& attributes, int depth) {
    Attribute& attribute = attributes[std::string(find_message(bytes, 1).value_or(""))];
    std::string floats;
    int64_t kind = 0;
    for (Fields fields(bytes); fields.next();) {
      if (fields.is(2) || fields.is(7)) fields.add_reals<float>(floats);
      if (fields.is(3) || fields.is(8)) fields.add_integers(attribute.integers);
      if (fields.is(4)) attribute.text = fields.text();
      if (fields.is(5)) attribute.tensor = read_tensor(read_stored_tensor(fields.bytes()));
      if (fields.is(6)) attribute.graph = std::make_shared<const Graph>(read_graph(fields.bytes(), depth + 1));
      if (fields.is(20)) kind = fields.integer();
      if (fields.is(21)) attribute.reference = fields.text();
    }
    for (size_t at = 0; at + sizeof(float) <= floats.size(); at += sizeof(float))
      attribute.reals.push_back(load_scalar(ScalarType::F32, reinterpret_cast<const std::byte*>(&floats[at])).real());
    // A writer may leave out a zero.
    if (kind == 1) attribute.reals.resize(1);
    if (kind == 2) attribute.integers.resize(1);
  }

  Node read_node(std::string_view bytes, int depth) {
    Node node;
    for (Fields fields(bytes); fields.next();) {
      if (fields.is(1)) node.inputs.push_back(fields.text());
      if (fields.is(2)) node.outputs.push_back(fields.text());
      if (fields.is(3)) node.name = fields.text();
      if (fields.is(4)) node.type = fields.text();
      if (fields.is(5)) read_attribute(fields.bytes(), node.attributes, depth);
      if (fields.is(7)) node.domain = own_domain(fields.text());
      if (fields.is(8)) node.overload = fields.text();
    }
    return node;
  }

  Graph read_graph(std::string_view bytes, int depth) {
    if (depth > kDeepestGraph)
      fail(Code::Limit, fmt::format("the model's graphs are nested more than {} deep", kDeepestGraph));
    Graph graph;
    for (Fields fields(bytes); fields.next();) {
      if (fields.is(1)) graph.nodes.push_back(read_node(fields.bytes(), depth));
      if (fields.is(11)) graph.inputs.push_back(read_port(fields.bytes()));
      if (fields.is(12)) graph.outputs.push_back(read_port(fields.bytes()));
      if (fields.is(15)) file_.unsupported.emplace_back("sparse tensors");
      if (!fields.is(5)) continue;
      StoredTensor stored = read_stored_tensor(fields.bytes());
      ConstantRef& constant = graph.initializers[stored.name];
      constant = read_tensor(std::move(stored));
    }
    return graph;
  }

  void read_function(std::string_view bytes) {
    Node call;
    Function function;
    for (Fields fields(bytes); fields.next();) {
      if (fields.is(1)) call.type = fields.text();
      if (fields.is(4)) function.body.inputs.push_back({fields.text()});
      if (fields.is(5)) function.body.outputs.push_back({fields.text()});
      if (fields.is(7)) function.body.nodes.push_back(read_node(fields.bytes(), 0));
      if (fields.is(9)) read_opset(fields.bytes(), function.opset);
      if (fields.is(10)) call.domain = own_domain(fields.text());
      if (fields.is(11)) read_attribute(fields.bytes(), function.defaults, 0);
      if (fields.is(13)) call.overload = fields.text();
    }
    file_.functions[function_key(call)] = std::move(function);
  }

  std::string_view contents_;
  std::shared_ptr<const OpenFile> own_;
  std::string path_;
  std::map<std::string, std::shared_ptr<const OpenFile>> external_;
  File file_;
};

}  // namespace

std::string element_type_name(int64_t number) {
  constexpr auto kNames = std::to_array<std::string_view>({"undefined",
                                                           "f32",
                                                           "u8",
                                                           "i8",
                                                           "u16",
                                                           "i16",
                                                           "i32",
                                                           "i64",
                                                           "string",
                                                           "bool",
                                                           "f16",
                                                           "f64",
                                                           "u32",
                                                           "u64",
                                                           "complex64",
                                                           "complex128",
                                                           "bf16",
                                                           "float8e4m3fn",
                                                           "float8e4m3fnuz",
                                                           "float8e5m2",
                                                           "float8e5m2fnuz",
                                                           "uint4",
                                                           "int4",
                                                           "float4e2m1",
                                                           "float8e8m0",
                                                           "uint2",
                                                           "int2"});
  return number >= 0 && number < std::ssize(kNames) ? std::string(kNames.at(static_cast<size_t>(number)))
                                                    : fmt::format("number {}", number);
}

std::optional<ScalarType> element_type(int64_t number) { return parse_scalar_type(element_type_name(number)); }

File read_file(const std::string& path) {
  const auto own = std::make_shared<const OpenFile>(path);
  File file;
  own->with_contents([&](std::string_view contents) { file = Reader(contents, own, path).read(); });
  return file;
}

File read_bytes(std::string_view bytes) { return Reader(bytes, nullptr, "").read(); }

}  // namespace tw::onnx
