#include "support/npy.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <optional>
#include <string_view>
#include <utility>

#include "support/diagnostic.h"
#include "support/integer.h"

namespace tw {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kLongestHeader = 1U << 20U;
constexpr int64_t kChunkBytes = 1 << 18;
constexpr char kNativeOrder = std::endian::native == std::endian::little ? '<' : '>';
constexpr char kForeignOrder = std::endian::native == std::endian::little ? '>' : '<';
constexpr const char* kSaveHint = "write it with numpy.save(path, array)";

/// In the order of ScalarType. NumPy has no bfloat16, so ml_dtypes saves one as two opaque bytes.
constexpr std::array<std::string_view, 13> kTypeCodes = {"b1", "i1", "i2", "i4", "i8", "u1", "u2",
                                                         "u4", "u8", "f2", "V2", "f4", "f8"};

[[noreturn]] void fail_read(const std::string& path) {
  fail(Code::Io, fmt::format("cannot read '{}': {}", path, std::strerror(errno)));
}

[[noreturn]] void fail_elements(const std::string& path, std::string_view what, std::string hint) {
  fail(Code::Type, fmt::format("'{}' holds {}, which kernels cannot take", path, what), {}, std::move(hint));
}

[[noreturn]] void fail_overflow(const std::string& path) {
  fail(Code::Limit, fmt::format("the shape in '{}' comes to 2^63 bytes or more", path), {},
       "the file is damaged: save it again");
}

[[noreturn]] void fail_not_npy(const std::string& path, std::string_view start) {
  const auto refuse = [&](std::string_view what, std::string hint) {
    fail(Code::Io, fmt::format("'{}' is {}not a .npy file", path, what), {}, std::move(hint));
  };
  if (start.empty()) refuse("empty, ", kSaveHint);
  if (start.starts_with("PK")) refuse("a zip archive such as .npz, ", "save each array by itself with numpy.save");
  if (start.starts_with("\x80")) refuse("a pickle, ", kSaveHint);
  if (start.starts_with("\x1F\x8B")) refuse("compressed with gzip, ", "unpack it first");
  if (std::ranges::all_of(start, [](char c) { return (c >= ' ' && c <= '~') || (c >= '\t' && c <= '\r'); })) {
    refuse("text, ", "convert it with numpy.save(path, numpy.loadtxt(text_file))");
  }
  fail(Code::Io, fmt::format("'{}' is not a .npy file", path), {}, kSaveHint);
}

/// Reads the Python dictionary that a header holds: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
class HeaderParser {
 public:
  HeaderParser(std::string_view text, std::string path) : rest_(text), path_(std::move(path)) {}

  NpyHeader parse() {
    unsigned seen = 0;
    expect("{");
    while (!take("}")) {
      seen |= 1U << parse_entry();
      if (!at("}")) expect(",");
    }
    if (seen != 0b111U) fail_header("it must give descr, fortran_order and shape");
    return header_;
  }

 private:
  /// Returns which of the three keys it was.
  unsigned parse_entry() {
    const std::string_view key = parse_string();
    expect(":");
    if (key == "descr") {
      parse_type();
      return 0;
    }
    if (key == "fortran_order") {
      header_.fortran_order = take("True");
      if (!header_.fortran_order) expect("False");
      return 1;
    }
    if (key != "shape") fail_header("it has a key other than descr, fortran_order and shape");
    parse_shape();
    return 2;
  }

  void parse_type() {
    if (at("[")) fail_elements(path_, "records with named fields", "save each field by itself: array['field']");
    std::string_view code = parse_string();
    header_.swapped = code.starts_with(kForeignOrder);
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    if (const auto* found = std::ranges::find(kTypeCodes, code); found != kTypeCodes.end()) {
      header_.type = static_cast<ScalarType>(found - kTypeCodes.begin());
      return;
    }
    const std::string convert = "convert it to numbers first, as in array.astype(numpy.float32)";
    switch (code.empty() ? '?' : code.front()) {
      case 'c': fail_elements(path_, "complex numbers", "save array.real and array.imag apart");
      case 'O': fail_elements(path_, "pickled Python objects", convert);
      case 'S':
      case 'U': fail_elements(path_, "strings", convert);
      case 'm':
      case 'M': fail_elements(path_, "dates or durations", "convert it with array.astype(numpy.int64)");
      case 'f': fail_elements(path_, "floats that are not of 16, 32 or 64 bits", convert);
      default: fail_elements(path_, "elements of an unknown type", convert);
    }
  }

  void parse_shape() {
    header_.shape.clear();
    expect("(");
    while (!take(")")) {
      int64_t extent = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (error == std::errc::result_out_of_range) fail_overflow(path_);
      if (error != std::errc() || extent < 0) fail_header("the shape must be whole numbers of 0 or more");
      rest_.remove_prefix(static_cast<size_t>(end - rest_.data()));
      header_.shape.push_back(extent);
      take("L");  // as Python 2 wrote a long integer
      if (!at(")")) expect(",");
    }
  }

  std::string_view parse_string() {
    const size_t end = at("'") || at("\"") ? rest_.find(rest_.front(), 1) : std::string_view::npos;
    if (end == std::string_view::npos) fail_header("expected a quoted string");
    const std::string_view text = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    return text;
  }

  bool at(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    return rest_.starts_with(token);
  }

  bool take(std::string_view token) {
    if (!at(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) fail_header(fmt::format("expected '{}'", token));
  }

  [[noreturn]] void fail_header(std::string_view problem) const {
    fail(Code::Io, fmt::format("the header of '{}' is damaged: {}", path_, problem), {}, kSaveHint);
  }

  std::string_view rest_;
  std::string path_;
  NpyHeader header_;
};

std::optional<int64_t> count_bytes(const NpyHeader& header) {
  if (std::ranges::find(header.shape, 0) != header.shape.end()) return 0;
  std::optional<int64_t> bytes = bytes_of(header.type);
  for (const int64_t extent : header.shape) bytes = bytes ? checked_mul(*bytes, extent) : std::nullopt;
  return bytes;
}

}  // namespace

NpyReader::NpyReader(std::string path) : path_(std::move(path)), file_(std::fopen(path_.c_str(), "rbe"), std::fclose) {
  if (!file_) fail_read(path_);
  header_ = HeaderParser(read_header_text(), path_).parse();
  const std::optional<int64_t> bytes = count_bytes(header_);
  if (!bytes) fail_overflow(path_);
  header_.data_bytes = *bytes;

  // Bytes after the data are left alone, as NumPy leaves them: they may be another array.
  struct stat status = {};
  if (fstat(fileno(file_.get()), &status) != 0 || !S_ISREG(status.st_mode)) return;
  const int64_t found_bytes = status.st_size - ftello(file_.get());
  if (found_bytes < *bytes) fail_cut(found_bytes);
}

std::string NpyReader::read_header_text() {
  const auto next = [this](size_t bytes) {
    std::string text(bytes, '\0');
    if (read_some(text.data(), bytes) == bytes) return text;
    fail(Code::Io, fmt::format("'{}' is cut short: it ends within its header", path_), {}, "save or copy it again");
  };
  std::string magic(kMagic.size(), '\0');
  magic.resize(read_some(magic.data(), magic.size()));
  if (magic.empty() || !kMagic.starts_with(magic)) fail_not_npy(path_, magic);

  const int version = static_cast<unsigned char>(next(2).front());
  if (version < 1 || version > 3) {
    fail(Code::Io, fmt::format("'{}' has .npy version {}; the known ones are 1, 2 and 3", path_, version), {},
         kSaveHint);
  }
  const std::string digits = next(version == 1 ? 2 : 4);
  size_t length = 0;
  for (size_t i = 0; i < digits.size(); ++i) length |= size_t{static_cast<unsigned char>(digits[i])} << (8 * i);
  if (length > kLongestHeader) {
    fail(Code::Limit, fmt::format("the header of '{}' takes {} bytes; the limit is {}", path_, length, kLongestHeader),
         {}, "the file is damaged: save it again");
  }
  return next(length);
}

size_t NpyReader::read_some(void* destination, size_t bytes) {
  const size_t count = std::fread(destination, 1, bytes, file_.get());
  if (std::ferror(file_.get()) != 0) fail_read(path_);
  return count;
}

void NpyReader::fail_cut(int64_t found_bytes) const {
  fail(Code::Io,
       fmt::format("'{}' is cut short: its shape needs {} bytes of data, and it has {}", path_, header_.data_bytes,
                   found_bytes),
       {}, "save or copy it again");
}

void NpyReader::read(std::byte* destination) {
  if (header_.data_bytes == 0) return;
  if (header_.fortran_order && header_.shape.size() > 1) {
    read_transposed(destination);
  } else {
    read_elements(destination, header_.data_bytes, 0);
  }
}

void NpyReader::read_elements(std::byte* destination, int64_t bytes, int64_t bytes_before) {
  const auto count = static_cast<int64_t>(read_some(destination, static_cast<size_t>(bytes)));
  if (count < bytes) fail_cut(bytes_before + count);
  if (!header_.swapped) return;
  const int width = bytes_of(header_.type);
  for (int64_t at = 0; at < bytes; at += width) std::reverse(destination + at, destination + at + width);
}

/// Goes a chunk at a time, so that the array is never held twice.
void NpyReader::read_transposed(std::byte* destination) {
  const std::vector<int64_t>& shape = header_.shape;
  const int width = bytes_of(header_.type);
  std::vector<int64_t> stride_bytes(shape.size(), width);
  for (size_t axis = shape.size() - 1; axis > 0; --axis) stride_bytes[axis - 1] = stride_bytes[axis] * shape[axis];

  std::vector<std::byte> chunk(kChunkBytes);
  std::vector<int64_t> index(shape.size());
  int64_t offset = 0;
  for (int64_t done = 0; done < header_.data_bytes; done += kChunkBytes) {
    const int64_t bytes = std::min(kChunkBytes, header_.data_bytes - done);
    read_elements(chunk.data(), bytes, done);
    for (int64_t at = 0; at < bytes; at += width) {
      std::copy_n(chunk.data() + at, width, destination + offset);
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        offset += stride_bytes[axis];
        if (++index[axis] < shape[axis]) break;
        offset -= stride_bytes[axis] * shape[axis];
        index[axis] = 0;
      }
    }
  }
}

std::string npy_prefix(ScalarType type, const std::vector<int64_t>& shape) {
  std::string extents;
  for (const int64_t extent : shape) extents += fmt::format("{}{}", extents.empty() ? "" : ", ", extent);
  if (shape.size() == 1) extents += ',';
  std::string text =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                  bytes_of(type) == 1 ? '|' : kNativeOrder, kTypeCodes.at(static_cast<size_t>(type)), extents);
  // Version 1, whose data starts on a multiple of 64 bytes.
  const size_t before_text = kMagic.size() + 4;
  text.resize(static_cast<size_t>(round_up(static_cast<int64_t>(before_text + text.size() + 1), 64)) - before_text,
              ' ');
  text.back() = '\n';
  ensure(text.size() <= UINT16_MAX, "a shape is too long for a .npy header");
  return std::string(kMagic) + '\1' + '\0' + static_cast<char>(text.size() % 256) +
         static_cast<char>(text.size() / 256) + text;
}

}  // namespace tw
