target_sources(skiff_core PRIVATE
  compiled_graph.cc compiled_program.cc devices.cc load_limits.cc memory_policy.cc model.cc
  program_runner.cc regions.cc sequences.cc session.cc thrifty_runner.cc)
