// Converts results to the classes of skiff/_results.py, and back again for drawing.
#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <span>
#include <string>

#include "interpreter.h"
#include "tasks/tasks.h"

namespace skiff::python {
namespace {

// These are in the order of TaskKind.
constexpr std::array kKinds = {"classifier", "detector", "segmenter"};

nb::handle results_module;

// One of the Python classes.
class Class {
 public:
  explicit Class(const char* name) : type_(results_module.attr(name)) {}

  template <typename... Fields>
  nb::object operator()(Fields&&... fields) const {
    const nb::tuple arguments = nb::make_tuple(std::forward<Fields>(fields)...);
    // Python code may let go of the GIL.
    PyObject* made =
        SleepingIfExiting([&] { return PyObject_Call(type_.ptr(), arguments.ptr(), nullptr); });
    if (made == nullptr) throw nb::python_error();
    return nb::steal(made);
  }

 private:
  nb::object type_;
};

nb::tuple ToTuple(std::span<const Point> points) {
  nb::list list;
  for (const Point& point : points) list.append(nb::make_tuple(point.x, point.y));
  return nb::tuple(list);
}

nb::object MaskOrNone(const Tensor& mask) { return mask.defined() ? ToNumpy(mask) : nb::none(); }

template <typename T>
T Field(nb::handle object, const char* name) {
  T value;
  if (!nb::try_cast(object.attr(name), value))
    throw Error(std::string("the result has a field '") + name + "' of the wrong type");
  return value;
}

std::vector<Point> ToPoints(nb::handle points) {
  std::vector<Point> result;
  for (const nb::handle point : points) {
    std::array<float, 2> place = {};
    if (!nb::try_cast(point, place)) throw Error("the result has a point that is not (x, y)");
    result.push_back({place[0], place[1]});
  }
  return result;
}

Quad ToQuad(nb::handle box) {
  const std::vector<Point> points = ToPoints(box);
  if (points.size() != 4) throw Error("the result has a box without four corners");
  return {points[0], points[1], points[2], points[3]};
}

Tensor ToMask(nb::handle mask, DType dtype) {
  if (mask.is_none()) return {};
  const InputArray array(mask, "mask");
  if (array.dtype() != dtype || array.shape().size() != 2)
    throw Error("the result has a mask that is not a matrix of " + std::string(NameOf(dtype)));
  return array.ToTensor().ToHost().Clone();
}

Label ToLabel(nb::handle label) {
  return {Field<int>(label, "id"), Field<std::string>(label, "name"), Field<float>(label, "score")};
}

}  // namespace

void ImportResults() { results_module = nb::module_::import_("skiff._results").release(); }

const char* NameOf(TaskKind kind) { return kKinds.at(static_cast<size_t>(kind)); }

nb::object ToPython(const OcrResult& result) {
  const Class make_line("TextLine");
  const Class make_word("Word");
  nb::list lines;
  for (const TextLine& line : result.lines) {
    nb::list words;
    for (const Word& word : line.words) words.append(make_word(word.text, ToTuple(word.box)));
    lines.append(make_line(line.text, line.score, ToTuple(line.box), words));
  }
  return Class("OcrResult")(lines, result.rotation);
}

nb::object ToPython(const TaskResult& result) {
  const Class make_label("Label");
  const Class make_box("Box");
  nb::list labels;
  for (const Label& label : result.labels)
    labels.append(make_label(label.id, label.name, label.score));
  nb::list boxes;
  for (const Box& box : result.boxes) {
    boxes.append(make_box(make_label(box.label.id, box.label.name, box.label.score), box.left,
                          box.top, box.right, box.bottom, ToTuple(box.corners),
                          MaskOrNone(box.mask)));
  }
  return Class("TaskResult")(NameOf(result.kind), labels, boxes, MaskOrNone(result.mask));
}

OcrResult ToOcrResult(nb::handle result) {
  OcrResult native = {.rotation = Field<int>(result, "rotation")};
  for (const nb::handle line : result.attr("lines")) {
    native.lines.push_back(
        {Field<std::string>(line, "text"), Field<float>(line, "score"), ToQuad(line.attr("box"))});
    for (const nb::handle word : line.attr("words")) {
      native.lines.back().words.push_back(
          {Field<std::string>(word, "text"), ToQuad(word.attr("box"))});
    }
  }
  return native;
}

TaskResult ToTaskResult(nb::handle result) {
  const auto kind = Field<std::string>(result, "kind");
  const auto* found = std::ranges::find(kKinds, kind);
  if (found == kKinds.end()) throw Error("the result has the unknown kind '" + kind + "'");
  TaskResult native = {.kind = static_cast<TaskKind>(found - kKinds.begin()),
                       .mask = ToMask(result.attr("mask"), DType::kInt32)};
  for (const nb::handle label : result.attr("labels")) native.labels.push_back(ToLabel(label));
  for (const nb::handle box : result.attr("boxes")) {
    native.boxes.push_back({ToLabel(box.attr("label")), Field<float>(box, "left"),
                            Field<float>(box, "top"), Field<float>(box, "right"),
                            Field<float>(box, "bottom"), ToPoints(box.attr("corners")),
                            ToMask(box.attr("mask"), DType::kUInt8)});
  }
  return native;
}

}  // namespace skiff::python
