add_subdirectory(inference)
add_subdirectory(c)
add_subdirectory(lite)
