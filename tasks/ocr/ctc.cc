#include "ocr/ctc.h"

#include <algorithm>
#include <string_view>

#include "ocr/geometry.h"

namespace skiff::tasks {
namespace {

struct Character {
  std::string_view text;
  float position;  // Its middle, in steps.
};

// UTF-8 sorts as its code points do, so a script is a range of strings.
bool IsBetween(std::string_view text, std::string_view first, std::string_view end) {
  return text >= first && text < end;
}

bool IsSpace(const Character& character) {
  return character.text == " " || character.text == "\u3000";
}

// Chinese and Japanese are written without spaces.
bool IsWordByItself(const Character& character) {
  const std::string_view text = character.text;
  return IsBetween(text, "\u2E80", "\uA000") || IsBetween(text, "\uF900", "\uFB00") ||
         IsBetween(text, "\uFF00", "\uFF10") || IsBetween(text, "\U00020000", "\U00040000");
}

bool IsDigit(const Character& character) {
  const std::string_view text = character.text;
  return IsBetween(text, "0", ":") || IsBetween(text, "\u0660", "\u066A") ||
         IsBetween(text, "\u06F0", "\u06FA");
}

bool RunsLeftward(const Character& character) {
  const std::string_view text = character.text;
  return (IsBetween(text, "\u0590", "\u0900") && !IsDigit(character)) ||
         IsBetween(text, "\uFB1D", "\uFE00") || IsBetween(text, "\uFE70", "\uFF00");
}

bool RunsRightward(const Character& character) {
  const std::string_view text = character.text;
  return IsDigit(character) || IsBetween(text, "A", "[") || IsBetween(text, "a", "{") ||
         IsBetween(text, "\u00C0", "\u0590");
}

// Reverses each stretch from a character that `is_inside` to the last such before one that `ends`.
template <typename Inside, typename Ends>
void ReverseStretches(std::vector<Character>& line, Inside is_inside, Ends ends) {
  for (auto begin = line.begin();
       (begin = std::find_if(begin, line.end(), is_inside)) != line.end();) {
    auto end = std::find_if(begin, line.end(), ends);
    while (!is_inside(end[-1])) --end;
    std::reverse(begin, end);
    begin = end;
  }
}

// A recogniser reads from the left, but Arabic and Hebrew are stored in the order they are read in.
void ToLogicalOrder(std::vector<Character>& line) {
  const auto is_letter = [](const Character& each) {
    return RunsRightward(each) && !IsDigit(each);
  };
  if (std::ranges::count_if(line, RunsLeftward) <= std::ranges::count_if(line, is_letter)) {
    ReverseStretches(line, RunsLeftward, RunsRightward);
    return;
  }
  ReverseStretches(line, RunsRightward, RunsLeftward);
  std::ranges::reverse(line);
}

// Returns the usual distance between neighbouring characters, in steps.
float PitchOf(const std::vector<Character>& line, float steps) {
  if (line.size() < 2) return steps;
  const auto [first, last] = std::ranges::minmax(line, {}, &Character::position);
  return (last.position - first.position) / static_cast<float>(line.size() - 1);
}

std::vector<Word> WordsOf(const std::vector<Character>& line, float steps, const Quad& box) {
  const float reach = PitchOf(line, steps) * 0.6F;
  const auto at = [&](float position, float down) {
    return Within(box, {std::clamp(position, 0.0F, steps), down}, steps, 1);
  };
  std::vector<Word> words;
  for (auto begin = line.begin();
       (begin = std::find_if_not(begin, line.end(), IsSpace)) != line.end();) {
    const auto end = IsWordByItself(*begin)
                         ? begin + 1
                         : std::find_if(begin, line.end(), [](const Character& each) {
                             return IsSpace(each) || IsWordByItself(each);
                           });
    const auto [first, last] = std::ranges::minmax(std::span(begin, end), {}, &Character::position);
    const float left = first.position - reach;
    const float right = last.position + reach;
    Word& word =
        words.emplace_back(Word{"", {at(left, 0), at(right, 0), at(right, 1), at(left, 1)}});
    for (; begin != end; ++begin) word.text += begin->text;
  }
  return words;
}

}  // namespace

TextLine DecodeLine(const Steps& steps, std::span<const std::string> characters, const Quad& box,
                    bool with_words) {
  std::vector<Character> read;
  float total = 0;
  for (size_t step = 0; step < steps.classes.size(); ++step) {
    const int64_t number = steps.classes[step];
    if (number == 0) continue;
    if (step > 0 && number == steps.classes[step - 1]) {
      read.back().position += 0.5F;
    } else {
      read.push_back({characters[number], static_cast<float>(step) + 0.5F});
      total += steps.scores[step];
    }
  }
  TextLine line = {.score = read.empty() ? 0 : total / static_cast<float>(read.size()), .box = box};
  while (!read.empty() && IsSpace(read.back())) read.pop_back();
  read.erase(read.begin(), std::ranges::find_if_not(read, IsSpace));
  ToLogicalOrder(read);
  for (const Character& character : read) line.text += character.text;
  if (with_words) line.words = WordsOf(read, static_cast<float>(steps.classes.size()), box);
  return line;
}

}  // namespace skiff::tasks
