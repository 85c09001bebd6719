// The model of make_lookup.py, with a request and its answer.
#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <string>
#include <vector>

namespace lookup {

inline const std::string kFolder = SKIFF_TEST_MODELS "/lookup";
inline const std::string kSeparateFolder = SKIFF_TEST_MODELS "/lookup_separate";
inline const std::string kProgram = kFolder + "/model.pdmodel";
inline const std::string kWeights = kFolder + "/model.pdiparams";

inline const std::vector<float> kX = {0.5, 0.5, 0.5, 0.5, -1, -2, -3, -4};
inline const std::vector<int64_t> kIds = {3, 1};
inline const std::vector<float> kSum = {30.5, 31.5, 32.5, 33.5, 9, 9, 9, 9};
inline const std::vector<int64_t> kNext = {4, 2};

inline std::string Contents(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace lookup

// Expects the statement to throw, with `text` in the message.
#define EXPECT_ERROR(statement, text) \
  EXPECT_THAT([&] { statement; },     \
              testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr(text)))
