target_sources(skiff_core PRIVATE compiled_graph.cc model.cc sequences.cc session.cc)
