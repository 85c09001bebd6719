// Values that shape the graph, but that only a request can tell: whether `squeeze` meets an extent
// of 1, or an axis or a kernel size that comes from an input.
//
// The importer assumes an answer to each such question, and adds a requirement that the answer
// holds. The graph is therefore right for each request that it accepts. For a request that it
// refuses, the program is imported again with that request's answers. Those are found one at a
// time: at the first question that has no answer, import stops and gives a probe, which is a graph
// that computes only that answer.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "import/expr.h"

namespace skiff::import {

// An answer is the elements of a small tensor. The answers are in the order of their questions.
using Answer = std::vector<double>;
using Answers = std::vector<Answer>;

// This is thrown through the operators' functions to stop an import. It is no Error, since nothing
// is wrong with the program.
struct Unanswered {
  Expr question;  // It is a value of the outermost graph.
};

class Assumptions {
 public:
  // Without `given`, each question that has a guess takes it.
  explicit Assumptions(std::optional<Answers> given) : given_(std::move(given)) {}

  // Each question costs a probe, so a model may ask only so many.
  bool HasRoom() const;

  // These return the answer to a question about the outermost graph, or throw Unanswered. A
  // question that is asked again gets the same answer.
  const Answer& ElementsOf(const Expr& x);
  int64_t ValueOf(const Dim& extent, ir::Builder& builder, std::optional<int64_t> guess = {});

  // Records a guess that no probe of this graph can check. Returns false, and records nothing, if
  // this import was given answers and so may not guess.
  bool NoteUnprobedGuess();

  const Answers& answers() const { return answers_; }

 private:
  size_t Ask(const Expr& question, std::optional<Answer> guess);

  std::optional<Answers> given_;
  Answers answers_;
  // These hold positions in answers_.
  std::map<const ir::Value*, size_t> by_value_;
  std::map<Dim, size_t, Dim::Order> by_extent_;
};

}  // namespace skiff::import
