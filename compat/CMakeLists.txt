add_subdirectory(inference)
add_subdirectory(c)
