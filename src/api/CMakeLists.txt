target_sources(skiff_core PRIVATE compiled_graph.cc)
