target_sources(skiff_core PRIVATE compiled_graph.cc devices.cc model.cc sequences.cc session.cc)
