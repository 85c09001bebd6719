#include "import/assumptions.h"

#include <limits>
#include <utility>

namespace skiff::import {
namespace {

// Real models ask fewer than ten.
constexpr size_t kMaxQuestions = 48;

}  // namespace

bool Assumptions::HasRoom() const { return answers_.size() < kMaxQuestions; }

bool Assumptions::NoteUnprobedGuess() {
  // The entry keeps the guessed graph from being taken for one whose answers were probed.
  if (!given_) answers_.push_back({std::numeric_limits<double>::lowest()});
  return !given_;
}

size_t Assumptions::Ask(const Expr& question, std::optional<Answer> guess) {
  const size_t position = answers_.size();
  if (given_ ? position >= given_->size() : !guess) throw Unanswered{question};
  answers_.push_back(given_ ? (*given_)[position] : *std::move(guess));
  return position;
}

const Answer& Assumptions::ElementsOf(const Expr& x) {
  if (!by_value_.contains(x.value())) by_value_.emplace(x.value(), Ask(x, {}));
  return answers_[by_value_.at(x.value())];
}

int64_t Assumptions::ValueOf(const Dim& extent, ir::Builder& builder,
                             std::optional<int64_t> guess) {
  if (!by_extent_.contains(extent)) {
    const Expr question(builder, builder.Extents({extent}));
    by_extent_.emplace(extent,
                       Ask(question, guess ? std::optional(Answer(1, *guess)) : std::nullopt));
  }
  return static_cast<int64_t>(answers_[by_extent_.at(extent)].at(0));
}

}  // namespace skiff::import
