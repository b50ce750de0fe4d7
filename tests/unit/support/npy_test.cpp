#include "support/npy.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <numeric>

#include "support/diagnostic.h"

namespace tw {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string with_header(const std::string& text, char version = 1) {
  std::string file = std::string("\x93NUMPY") + version + '\0';
  for (size_t i = 0; i < (version == 1 ? 2U : 4U); ++i) file += static_cast<char>(text.size() >> (8 * i));
  return file + text;
}

std::string describe(const std::string& descr, const std::string& shape, const std::string& fortran = "False") {
  return "{'descr': " + descr + ", 'fortran_order': " + fortran + ", 'shape': " + shape + ", }\n";
}

template <typename Element>
std::string as_bytes(const std::vector<Element>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Element)};
}

template <typename Element>
std::vector<Element> elements(NpyReader reader) {
  std::vector<Element> values(static_cast<size_t>(reader.header().data_bytes) / sizeof(Element));
  reader.read(reinterpret_cast<std::byte*>(values.data()));
  return values;
}

std::string error_of(const std::string& path) {
  try {
    elements<char>(NpyReader(path));
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

class Npy : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(path_); }

  std::string save(const std::string& contents) {
    std::ofstream(path_, std::ios::binary) << contents;
    return path_;
  }
  NpyReader open(const std::string& contents) { return NpyReader(save(contents)); }
  std::string refusal(const std::string& contents) { return error_of(save(contents)); }

 private:
  std::string path_ = testing::TempDir() + "npy test " + std::to_string(getpid()) + ".npy";
};

TEST_F(Npy, ReadsEveryVersion) {
  for (const char version : {'\1', '\2', '\3'}) {
    const std::string file = with_header(describe("'<f4'", "(2,)"), version) + as_bytes<float>({1.5F, -2});
    EXPECT_THAT(elements<float>(open(file)), ElementsAre(1.5F, -2));
  }
}

TEST_F(Npy, ReadsHeadersOfOtherWriters) {
  const NpyReader reader = open(with_header(R"({"shape":(1L, 2L),"fortran_order":False,"descr":"u1"})") + "ab");
  EXPECT_EQ(reader.header().type, ScalarType::U8);
  EXPECT_THAT(reader.header().shape, ElementsAre(1, 2));
}

TEST_F(Npy, SwapsBytes) {
  EXPECT_THAT(elements<uint16_t>(open(with_header(describe("'>u2'", "(2,)")) + "\x01\x02\x03\x04")),
              ElementsAre(0x0102, 0x0304));
}

TEST_F(Npy, TurnsFortranOrderIntoRows) {
  std::vector<int32_t> columns(size_t{3} * 101 * 503);
  std::iota(columns.begin(), columns.end(), 0);
  const auto rows =
      elements<int32_t>(open(with_header(describe("'<i4'", "(3, 101, 503)", "True")) + as_bytes(columns)));
  ASSERT_EQ(rows.size(), columns.size());
  for (size_t at = 0; at < rows.size(); ++at) {
    ASSERT_EQ(rows[at], at / 503 / 101 + at / 503 % 101 * 3 + at % 503 * 303) << at;
  }
}

TEST_F(Npy, ReadsScalarsAndEmptyArrays) {
  EXPECT_THAT(elements<double>(open(with_header(describe("'<f8'", "()")) + as_bytes<double>({7}))), ElementsAre(7));
  EXPECT_THAT(elements<double>(open(with_header(describe("'<f8'", "(4611686018427387904, 0)", "True")))),
              ElementsAre());
}

TEST_F(Npy, WritesWhatNumPyWrites) {
  const std::string text = "{'descr': '<V2', 'fortran_order': False, 'shape': (2,), }";
  EXPECT_EQ(npy_prefix(ScalarType::BF16, {2}), with_header(text + std::string(117 - text.size(), ' ') + "\n"));
}

TEST_F(Npy, ReadsBackEveryType) {
  for (int number = 0; number <= static_cast<int>(ScalarType::F64); ++number) {
    const auto type = static_cast<ScalarType>(number);
    const NpyHeader header = open(npy_prefix(type, {2, 3}) + std::string(48, '\1')).header();
    EXPECT_EQ(header.type, type);
    EXPECT_THAT(header.shape, ElementsAre(2, 3));
    EXPECT_EQ(header.data_bytes, 6 * bytes_of(type));
  }
}

TEST_F(Npy, RefusesAFileCutAnywhere) {
  const std::string file = npy_prefix(ScalarType::F32, {3}) + as_bytes<float>({1, 2, 3});
  for (size_t length = 1; length < file.size(); ++length) {
    EXPECT_THAT(refusal(file.substr(0, length)), HasSubstr("is cut short")) << length;
  }
  EXPECT_THAT(refusal(file.substr(0, file.size() - 1)), HasSubstr("needs 12 bytes of data, and it has 11"));
}

TEST_F(Npy, RefusesACutPipe) {
  std::array<int, 2> ends = {};
  ASSERT_EQ(pipe(ends.data()), 0);
  const std::string file = npy_prefix(ScalarType::F32, {3}) + "12345";
  ASSERT_EQ(write(ends[1], file.data(), file.size()), file.size());
  close(ends[1]);
  EXPECT_THAT(error_of("/dev/fd/" + std::to_string(ends[0])), HasSubstr("needs 12 bytes of data, and it has 5"));
  close(ends[0]);
}

TEST_F(Npy, NamesWhatAnotherFileIs) {
  EXPECT_THAT(refusal(""), HasSubstr("is empty"));
  EXPECT_THAT(refusal("PK\3\4...."), HasSubstr(".npz"));
  EXPECT_THAT(refusal("1.0 2.0\n3.0 4.0\n"), HasSubstr("is text"));
  EXPECT_THAT(refusal("\x80\x04\x95....."), HasSubstr("is a pickle"));
  EXPECT_THAT(refusal(with_header("{}", 4)), HasSubstr("version 4"));
  EXPECT_THAT(error_of("/dev/zero"), HasSubstr("is not a .npy file"));
  EXPECT_THAT(error_of(testing::TempDir()), HasSubstr("Is a directory"));
}

TEST_F(Npy, NamesElementsThatTheLanguageLacks) {
  EXPECT_THAT(refusal(with_header(describe("'<c8'", "(1,)"))), HasSubstr("complex numbers"));
  EXPECT_THAT(refusal(with_header(describe("'|O'", "(1,)"))), HasSubstr("pickled Python objects"));
  EXPECT_THAT(refusal(with_header(describe("[('x', '<f4')]", "(1,)"))), HasSubstr("named fields"));
  EXPECT_THAT(refusal(with_header(describe("'<f16'", "(1,)"))), HasSubstr("not of 16, 32 or 64 bits"));
  EXPECT_THAT(refusal(with_header(describe("''", "(1,)"))), HasSubstr("unknown type"));
}

TEST_F(Npy, RefusesHugeAndDamagedHeaders) {
  EXPECT_THAT(refusal(with_header(describe("'<f4'", "(4294967296, 4294967296)"))), HasSubstr("error[limit]"));
  EXPECT_THAT(refusal(with_header(describe("'<f4'", "(99999999999999999999,)"))), HasSubstr("error[limit]"));
  EXPECT_THAT(refusal(with_header(describe("'<f4'", "(1000000000000,)"))), HasSubstr("is cut short"));
  EXPECT_THAT(refusal(with_header(describe("'<f4'", "(-1,)"))), HasSubstr("0 or more"));
  EXPECT_THAT(refusal(with_header("{'descr': '<f4'}")), HasSubstr("must give descr, fortran_order and shape"));
  EXPECT_THAT(refusal(with_header("{'descr")), HasSubstr("expected a quoted string"));
  EXPECT_THAT(refusal(std::string("\x93NUMPY\2\0\xFF\xFF\xFF\xFF", 12)), HasSubstr("takes 4294967295 bytes"));
}

}  // namespace
}  // namespace tw
