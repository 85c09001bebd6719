// The parts of OCR that need no model: boxes, decoding and reading order.
#include <gmock/gmock.h>

#include <algorithm>
#include <numbers>
#include <random>

#include "ocr/boxes.h"
#include "ocr/ctc.h"
#include "ocr/geometry.h"
#include "ocr/reading_order.h"

namespace skiff::tasks {
namespace {

using testing::ElementsAreArray;

Quad Rectangle(Point corner, float width, float height, float degrees = 0) {
  const float angle = degrees * std::numbers::pi_v<float> / 180;
  const Point along = {std::cos(angle), std::sin(angle)};
  const auto at = [&](float x, float y) {
    return along * (corner.x + x) + Clockwise(along) * (corner.y + y);
  };
  return {at(0, 0), at(width, 0), at(width, height), at(0, height)};
}

void ExpectNear(const Quad& found, const Quad& expected, float tolerance) {
  for (size_t i = 0; i < 4; ++i)
    EXPECT_LE(Length(found[i] - expected[i]), tolerance) << "corner " << i;
}

class DrawnMap {
 public:
  void Fill(const Quad& box, float probability) {
    for (int i = 0; i < kSide * kSide; ++i) {
      const int row = i / kSide;
      const Point pixel = {static_cast<float>(i % kSide), static_cast<float>(row)};
      const auto is_inside = [&](int edge) {
        return Dot(pixel - box[edge], Clockwise(box[(edge + 1) % 4] - box[edge])) >= 0;
      };
      if (std::ranges::all_of(std::array{0, 1, 2, 3}, is_inside)) pixels_[i] = probability;
    }
  }
  std::vector<Quad> Boxes(const BoxSettings& settings = {}) const {
    return FindBoxes({pixels_.data(), kSide, kSide}, settings);
  }

 private:
  static constexpr int kSide = 101;
  std::vector<float> pixels_ = std::vector<float>(size_t{kSide} * kSide);
};

TEST(Boxes, GrowByAreaOverPerimeter) {
  DrawnMap map;
  map.Fill(Rectangle({10, 20}, 40, 10), 0.9F);
  ASSERT_EQ(map.Boxes().size(), 1);
  ExpectNear(map.Boxes()[0], Rectangle({4, 14}, 52, 22), 1e-4);
}

TEST(Boxes, FollowATilt) {
  for (const float degrees : {-20.0F, -3.0F, 8.0F, 30.0F}) {
    DrawnMap map;
    const Quad line = Rectangle({25, 40}, 55, 9, degrees);
    map.Fill(line, 1);
    ASSERT_EQ(map.Boxes().size(), 1);
    ExpectNear(map.Boxes({.unclip_ratio = 0})[0], line, 1.2);
  }
}

TEST(Boxes, DropFaintAndThinBlobs) {
  DrawnMap map;
  map.Fill(Rectangle({10, 10}, 40, 10), 0.5F);
  map.Fill(Rectangle({10, 40}, 40, 2), 1);
  map.Fill(Rectangle({10, 60}, 40, 10), NAN);
  EXPECT_EQ(map.Boxes().size(), 0);
  EXPECT_EQ(map.Boxes({.box_threshold = 0.4F}).size(), 1);
  EXPECT_EQ(map.Boxes({.dilate = true}).size(), 1);
}

TEST(Boxes, JoinWhatTouchesAndReachTheEdges) {
  DrawnMap map;
  map.Fill(Rectangle({0, 0}, 10, 20), 1);
  map.Fill(Rectangle({90, 0}, 10, 20), 1);
  map.Fill(Rectangle({11, 21}, 78, 79), 1);  // It touches each of the others at a corner.
  ASSERT_EQ(map.Boxes().size(), 1);
  ExpectNear(map.Boxes({.unclip_ratio = 0})[0], Rectangle({0, 0}, 100, 100), 1e-4);
}

// Each piece of `visible` takes two steps, and a blank follows it.
TextLine Decode(const std::vector<std::string>& visible) {
  std::vector<std::string> characters = {""};
  Steps steps;
  for (const std::string& character : visible) {
    if (std::ranges::count(characters, character) == 0) characters.push_back(character);
    steps.classes.insert(steps.classes.end(), 2,
                         std::ranges::find(characters, character) - characters.begin());
    steps.classes.push_back(0);
    steps.scores.insert(steps.scores.end(), {0.75F, 0.25F, 0.25F});
  }
  return DecodeLine(steps, characters, Rectangle({0, 0}, 10.0F * steps.classes.size(), 20), true);
}

TEST(Ctc, MergesRepeatsAndFindsWords) {
  const TextLine line = Decode({" ", "a", "l", "l", " ", "中", "文", "9", " "});
  EXPECT_EQ(line.text, "all 中文9");
  EXPECT_EQ(line.score, 0.75F);
  ASSERT_EQ(line.words.size(), 4);
  EXPECT_EQ(line.words[0].text + line.words[2].text, "all文");
  ExpectNear(line.words[0].box, Rectangle({22, 0}, 96, 20), 1e-3);
  EXPECT_EQ(Decode({}).text, "");
  EXPECT_EQ(Decode({" "}).words.size(), 0);
}

TEST(Ctc, StoresArabicInReadingOrder) {
  EXPECT_EQ(Decode({"1", ".", "5", " ", "\u062A", "\u0628", "\u0627"}).text,
            "\u0627\u0628\u062A 1.5");
  EXPECT_EQ(Decode({"s", "e", "e", " ", "\u0628", "\u0627", "!"}).text, "see \u0627\u0628!");
}

// Expects the boxes, which are in reading order, to come back to it from any other.
void ExpectOrder(const std::vector<Quad>& boxes) {
  std::vector<TextLine> lines;
  std::vector<std::string> expected;
  lines.reserve(boxes.size());
  for (const Quad& box : boxes)
    lines.push_back({expected.emplace_back(std::to_string(lines.size())), 1, box});
  std::ranges::shuffle(lines, std::mt19937(boxes.size()));
  SortForReading(lines);
  std::vector<std::string> found(lines.size());
  std::ranges::transform(lines, found.begin(), &TextLine::text);
  EXPECT_THAT(found, ElementsAreArray(expected));
}

TEST(ReadingOrder, KeepsTheRowsOfATableAtAnyAngle) {
  ExpectOrder({});
  for (const float degrees : {0.0F, 7.0F, -12.0F, 90.0F, 180.0F, 183.0F}) {
    std::vector<Quad> boxes;
    for (int row = 0; row < 12; ++row) {
      for (int column = 0; column < 4; ++column)
        boxes.push_back(Rectangle({250.0F * column, 30.0F * row - 2.0F * column}, 100 + 9.0F * row,
                                  20, degrees));
    }
    ExpectOrder(boxes);
  }
}

TEST(ReadingOrder, ReadsColumnsOfRunningTextInTurn) {
  for (const float degrees : {0.0F, 5.0F}) {
    std::vector<Quad> boxes = {Rectangle({200, 0}, 900, 30, degrees)};
    for (int column = 0; column < 3; ++column) {
      for (int row = 0; row < 20; ++row)
        boxes.push_back(Rectangle({420.0F * column, 60 + 25.0F * row + 6.0F * column},
                                  row % 6 == 5 ? 150 : 400, 20, degrees));
    }
    boxes.push_back(Rectangle({0, 620}, 1240, 20, degrees));
    ExpectOrder(boxes);
  }
}

}  // namespace
}  // namespace skiff::tasks
