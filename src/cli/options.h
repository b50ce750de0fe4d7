#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compile/passes.h"
#include "program/specialize.h"
#include "support/diagnostic.h"
#include "tune/tune.h"

namespace tw {

enum class Request : uint8_t {
  Help,
  Version,
  Run,
  Check,
  Emit,
  Tune,
  Build,
  Devices,
  ListRecords,
  ExportRecords,
  ImportRecords,
  Worker,
  Compiler
};

struct CommandOptions {
  Request request = Request::Help;
  std::string help;  // what `Help` prints
  std::string file;
  std::optional<std::string> kernel;
  std::string target = "cpu";
  std::optional<int> threads;
  std::optional<std::string> schedule_file;
  std::optional<std::string> tile;
  Precision precision = Precision::Full;
  SizeValues sizes;
  std::vector<std::string> dynamic;
  std::map<std::string, ScalarType> types;
  std::map<std::string, std::string> inputs;   // a path, or a scalar's value, by parameter
  std::map<std::string, std::string> outputs;  // a path, by result or `inout`
  Stage stage = Stage::Schedule;
  bool verify = false;
  bool profile = false;
  std::optional<std::string> records;
  TuneOptions tuning;
  std::optional<std::string> plot;
  std::vector<std::string> exported_files;  // to write, or to read
  bool only_best = false;
  std::string folder;  // that `build` writes to
  std::optional<std::string> library_name;
};

/// Wrong usage of the command, which has an exit status of its own.
class UsageError : public Error {
 public:
  UsageError(std::string message, std::string hint)
      : Error(Diagnostic{.code = Code::Syntax, .message = std::move(message), .hint = std::move(hint)}) {}
};

/// Throws UsageError, or fails with `limit` for a size past 64 bits.
CommandOptions parse_options(std::vector<std::string> arguments);

/// Whether `--json` is among the arguments, even if they cannot be parsed.
bool asks_for_json(const std::vector<std::string>& arguments);

}  // namespace tw
