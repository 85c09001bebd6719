// The entry point of the extension module skiff._tasks.
#include "errors.h"
#include "interpreter.h"
#include "tasks/tasks.h"

NB_MODULE(_tasks, module) {
  using namespace skiff::python;
  const nb::object error = nb::module_::import_("skiff._native").attr("Error");
  AddException<skiff::LimitError>(
      module, "skiff.LimitError",
      "An input has too many pixels or pages, or a call has passed its time limit.", error);
  AddException<Stopped>(module, "skiff.Stopped", "A call has ended because its Stop was set.",
                        error);
  WatchInterpreter();
  ImportResults();
  BindPictures(module);
  BindPipelines(module);
  BindQuantize(module);
  BindBatchedModel(module);
  BindJsonNumbers(module);
}
