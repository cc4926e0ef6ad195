add_executable(classify classify.cpp)
target_link_libraries(classify PRIVATE junco::junco)
