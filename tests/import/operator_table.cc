// Checks that docs/operators.md ends with the import table, or with --write makes it so.
#include <fstream>
#include <iostream>
#include <sstream>
#include <string>

#include "base/check.h"
#include "import/ops/fused.h"
#include "import/rule.h"

namespace skiff::import {
namespace {

constexpr std::string_view kMarker = "<!-- The rest is generated";

std::string Quoted(std::string_view names) {
  std::string text;
  for (std::string_view name : Words(names))
    text += Format("{}`{}`", text.empty() ? "" : ", ", name);
  return text;
}

std::string Tables() {
  std::string fused;
  for (const Rule& rule : Fused().rules) fused += Format("- {}\n", Quoted(rule.fluid_names));
  std::string tables;
  size_t fluid = 0;
  size_t pir = 0;
  for (const Family& family : Families()) {
    tables += Format("\n### {}\n\n| Protobuf and `.nb` | JSON |\n|---|---|\n", family.title);
    for (const Rule& rule : family.rules) {
      tables += Format("| {} | {} |\n", Quoted(rule.fluid_names), Quoted(rule.pir_names));
      fluid += Words(rule.fluid_names).size();
      pir += Words(rule.pir_names).size();
    }
  }
  return Format(
      "{}: build/bin/operator_table docs/operators.md --write -->\n\n## {}\n\n"
      "With Paddle-Lite's fused activations and int8 scales.\n\n{}\n## Operators\n\n"
      "{} in protobuf programs and {} in JSON ones. Names in one row share an implementation.\n{}",
      kMarker, Fused().title, fused, fluid, pir, tables);
}

}  // namespace
}  // namespace skiff::import

int main(int argc, char** argv) try {
  skiff::Check(argc >= 2, "usage: operator_table FILE [--write]");
  std::stringstream contents;
  contents << std::ifstream(argv[1]).rdbuf();
  const std::string page = contents.str();
  const std::string wanted =
      page.substr(0, page.find(skiff::import::kMarker)) + skiff::import::Tables();
  if (argc > 2) return (std::ofstream(argv[1]) << wanted).good() ? 0 : 1;
  skiff::Check(page == wanted, "the page is out of date: run this again with --write");
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
