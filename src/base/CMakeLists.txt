target_sources(skiff_core PRIVATE check.cc cores.cc memory.cc strided.cc tensor.cc)
