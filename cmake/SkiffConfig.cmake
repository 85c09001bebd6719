# Gives Skiff::skiff, Skiff::paddle_inference and Skiff::paddle_inference_c.
include(${CMAKE_CURRENT_LIST_DIR}/SkiffTargets.cmake)
