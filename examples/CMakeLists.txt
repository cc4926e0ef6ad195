add_executable(classify_shape classify_shape.cpp)
target_include_directories(classify_shape SYSTEM PRIVATE ${JUNCO_STB_DIR})
target_link_libraries(classify_shape PRIVATE junco::junco ${JUNCO_STB})
