add_library(tensorflowlite_c SHARED ../interpreter.cpp arrays.cpp custom_kernels.cpp delegates.cpp interpreter.cpp
  opaque.cpp operators.cpp options.cpp signature_runner.cpp tensor.cpp)
target_link_libraries(tensorflowlite_c PRIVATE junco_static junco_options junco_headers)
junco_export_only(tensorflowlite_c ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(tensorflowlite_c PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  INSTALL_RPATH "$ORIGIN;$ORIGIN/../../${CMAKE_INSTALL_LIBDIR}/junco")
junco_keep_run_path(tensorflowlite_c)
junco_compile_by_folder(tensorflowlite_c)
junco_uses_modules(tensorflowlite_c tensorflow)

# In a folder of its own, so that installing Junco never replaces the real library.
install(TARGETS tensorflowlite_c DESTINATION lib/junco)
