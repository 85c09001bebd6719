add_subdirectory(os)
target_link_libraries(skiff_core PUBLIC skiff_os)
target_sources(skiff_core PRIVATE
  affinity.cc check.cc cores.cc draft_file.cc float_mode.cc idle_timer.cc
  limits.cc memory.cc strided.cc
  tensor.cc thread_pool.cc)
