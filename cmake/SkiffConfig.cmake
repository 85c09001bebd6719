# Gives a target for each library: Skiff::skiff, Skiff::paddle_inference and so on.
include(${CMAKE_CURRENT_LIST_DIR}/SkiffTargets.cmake)
