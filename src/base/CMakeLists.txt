target_sources(skiff_core PRIVATE affinity.cc check.cc cores.cc memory.cc strided.cc tensor.cc)
