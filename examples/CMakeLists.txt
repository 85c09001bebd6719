# Each example is a project of its own. They are listed here for editors and for scripts/lint.
add_subdirectory(c EXCLUDE_FROM_ALL)
add_subdirectory(ocr EXCLUDE_FROM_ALL)
