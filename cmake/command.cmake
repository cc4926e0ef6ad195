# The junco command and the example.

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
add_executable(junco_cli ${cli_sources})
set_target_properties(junco_cli PROPERTIES OUTPUT_NAME junco)
target_compile_definitions(junco_cli PRIVATE FMT_HEADER_ONLY JUNCO_VERSION="${PROJECT_VERSION}")
target_include_directories(junco_cli SYSTEM PRIVATE ${JUNCO_CLI11_DIR})
target_link_libraries(junco_cli PRIVATE junco_media_objects junco_vision_objects junco_static)
junco_compile_by_folder(junco_cli)
include(cmake/serve.cmake)
junco_uses_modules(junco_cli video tensorflow serve ${picture_modules})
if(NOT SKBUILD)
  add_subdirectory(examples)
endif()
