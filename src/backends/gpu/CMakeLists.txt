# The host logic that the accelerators' modules share. libskiff itself has none of it.
add_library(skiff_gpu STATIC EXCLUDE_FROM_ALL
  epilogue.cc excite.cc fusion.cc lower.cc
  operand.cc rearrangements.cc routines.cc schedule.cc storage_types.cc)
target_link_libraries(skiff_gpu PUBLIC skiff_core_archive)
