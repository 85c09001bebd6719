target_sources(skiff_core PRIVATE
  compiled_graph.cc compiled_program.cc devices.cc model.cc program_runner.cc sequences.cc
  session.cc)
