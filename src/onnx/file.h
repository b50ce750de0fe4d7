#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/constant.h"

// What an ONNX file says, before any of it is checked.
namespace tw::onnx {

constexpr int64_t kHighestRank = 32;

struct Graph;

struct Attribute {
  std::vector<int64_t> integers;  // one, or a list
  std::vector<double> reals;
  std::string text;
  model::ConstantRef tensor;
  std::shared_ptr<const Graph> graph;
  std::string reference;  // in a function, the caller's attribute that it stands for
};

using Attributes = std::map<std::string, Attribute, std::less<>>;

struct Node {
  std::string name;
  std::string domain;  // empty for ONNX's own
  std::string type;
  std::string overload;
  std::vector<std::string> inputs;  // an empty name leaves one out
  std::vector<std::string> outputs;
  Attributes attributes;
};

/// It has a number, a name or neither.
struct Dimension {
  std::optional<int64_t> extent;
  std::string name;
};

struct Port {
  std::string name;
  std::optional<ScalarType> type;
  std::optional<std::vector<Dimension>> shape;
};

struct Graph {
  std::vector<Node> nodes;
  std::map<std::string, model::ConstantRef> initializers;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

struct Function {
  Graph body;
  Attributes defaults;
  int64_t opset = 0;
};

struct File {
  Graph graph;
  int64_t opset = 0;
  std::map<std::string, Function> functions;  // by `function_key`
  std::vector<std::string> unsupported;       // what it holds that these records cannot
};

inline std::string function_key(const Node& node) { return node.domain + "\n" + node.type + "\n" + node.overload; }

/// From ONNX's number for it.
std::optional<ScalarType> element_type(int64_t number);
std::string element_type_name(int64_t number);

/// These fail with `io`, `syntax` or `limit`. Weights stay in their files until they are needed. Bytes have no folder,
/// and so no external data.
File read_file(const std::string& path);
File read_bytes(std::string_view bytes);

}  // namespace tw::onnx
