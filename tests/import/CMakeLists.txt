add_executable(operator_table operator_table.cc)
target_link_libraries(operator_table PRIVATE skiff_core)
add_test(NAME import.operator_table
  COMMAND operator_table ${PROJECT_SOURCE_DIR}/docs/operators.md)
