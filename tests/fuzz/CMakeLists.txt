# The targets go into the C++ tests, for a short seeded run, and with JUNCO_FUZZ into a libFuzzer program.

add_library(junco_fuzz_targets OBJECT
  choices.cpp flat_tree.cpp wire_tree.cpp target.cpp exercise.cpp tflite_target.cpp onnx_target.cpp)
target_include_directories(junco_fuzz_targets PUBLIC ..)
target_link_libraries(junco_fuzz_targets PUBLIC junco_options junco_headers)
target_compile_options(junco_fuzz_targets PRIVATE ${test_optimization})
target_compile_definitions(junco_fuzz_targets PRIVATE
  JUNCO_SEEDS="${CMAKE_CURRENT_SOURCE_DIR}/seeds" JUNCO_SCHEMAS="${CMAKE_CURRENT_BINARY_DIR}")

# Writes NAME.bfbs, by which the mutators know the fields of a format.
function(junco_binary_schema name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/)
  list(GET ARGN 0 schema)
  add_custom_command(OUTPUT ${name}.bfbs COMMAND ${JUNCO_FLATC} --binary --schema ${schema} DEPENDS ${ARGN})
  target_sources(junco_fuzz_targets PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name}.bfbs)
endfunction()

junco_binary_schema(tflite src/formats/tflite/tflite.fbs src/formats/tflite/options.fbs)
if(JUNCO_TENSORFLOW)
  target_sources(junco_fuzz_targets PRIVATE tensorflow_targets.cpp)
  target_compile_definitions(junco_fuzz_targets PRIVATE JUNCO_TENSORFLOW)
endif()
if(JUNCO_VISION)
  junco_binary_schema(metadata src/vision/metadata/metadata.fbs)
  set(numpy_files ${PROJECT_SOURCE_DIR}/src/cli/numpy_files.cpp)
  target_sources(junco_fuzz_targets PRIVATE task_targets.cpp ${numpy_files})
  set_source_files_properties(${numpy_files} PROPERTIES COMPILE_DEFINITIONS FMT_HEADER_ONLY)
  target_compile_definitions(junco_fuzz_targets PRIVATE JUNCO_VISION)
  target_link_libraries(junco_fuzz_targets PRIVATE junco_vision_needs)
endif()
junco_compile_by_folder(junco_fuzz_targets)

if(JUNCO_FUZZ)
  # Only Junco's own coverage should guide the search.
  set_source_files_properties(choices.cpp flat_tree.cpp wire_tree.cpp tflite_target.cpp tensorflow_targets.cpp
    PROPERTIES COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link,undefined)
  add_executable(junco_fuzz main.cpp ${PROJECT_SOURCE_DIR}/src/media/output_files.cpp)
  target_link_libraries(junco_fuzz PRIVATE junco_fuzz_targets junco_vision_objects junco_static)
  # A sanitizer calls dlopen from its own code, where only the older kind of run path still applies.
  target_link_options(junco_fuzz PRIVATE -fsanitize=fuzzer LINKER:--disable-new-dtags)
  junco_uses_modules(junco_fuzz tensorflow)
endif()
