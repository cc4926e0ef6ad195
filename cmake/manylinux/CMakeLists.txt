# Builds those of the wheel's libraries that have no CMake project of their own, or of which it needs only a part.

cmake_minimum_required(VERSION 3.25)
project(wheel_libraries C CXX)

get_filename_component(SOURCES ../../build/manylinux/sources ABSOLUTE)

file(GLOB sources ${SOURCES}/lcms2/src/*.c)
add_library(lcms2 STATIC ${sources})
target_include_directories(lcms2 PRIVATE ${SOURCES}/lcms2/include)
target_compile_definitions(lcms2 PRIVATE HAVE_GMTIME_R)
install(FILES ${SOURCES}/lcms2/include/lcms2.h TYPE INCLUDE)

install(FILES ${SOURCES}/cpp-httplib/httplib.h TYPE INCLUDE)

# Of ISA-L, Junco uses only a checksum.
set(isal ${SOURCES}/libisal)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  enable_language(ASM_NASM)
  set(CMAKE_ASM_NASM_COMPILE_OPTIONS_PIC "")
  file(GLOB sources ${isal}/crc/crc_*.asm ${isal}/crc/crc16*.asm ${isal}/crc/crc32*.asm)
else()
  set(CMAKE_ASM_FLAGS "${CMAKE_C_FLAGS} -D__ASSEMBLY__")
  enable_language(ASM)
  file(GLOB sources ${isal}/crc/aarch64/*.[cS] ${isal}/crc/crc64_base.c)
endif()
add_library(isal STATIC ${isal}/crc/crc_base.c ${sources})
target_include_directories(isal PRIVATE ${isal}/include ${isal}/crc)
target_compile_definitions(isal PRIVATE AS_FEATURE_LEVEL=10 HAVE_AS_KNOWS_AVX512)
install(FILES ${isal}/include/crc.h DESTINATION include/isa-l)

# Protobuf's own project takes several times as long: it compiles JSON and the well-known types too, file by file.
set(sources
  any any_lite arena arenastring arenaz_sampler descriptor descriptor.pb descriptor_database dynamic_message extension_set
  extension_set_heavy generated_enum_util generated_message_bases generated_message_reflection generated_message_util
  generated_message_tctable_lite implicit_weak_message inlined_string_field map map_field message message_lite
  parse_context reflection_ops repeated_field repeated_ptr_field text_format unknown_field_set wire_format wire_format_lite
  io/coded_stream io/strtod io/tokenizer io/zero_copy_stream io/zero_copy_stream_impl io/zero_copy_stream_impl_lite
  stubs/common stubs/int128 stubs/status stubs/stringpiece stubs/stringprintf stubs/structurally_valid stubs/strutil
  stubs/substitute)
list(TRANSFORM sources REPLACE ".+" "${SOURCES}/protobuf/src/google/protobuf/\\0.cc")
add_library(protobuf STATIC ${sources})
target_include_directories(protobuf PRIVATE ${SOURCES}/protobuf/src)
set_target_properties(protobuf PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
  UNITY_BUILD_CODE_AFTER_INCLUDE "#ifdef PROTOBUF_NAMESPACE\n#include <google/protobuf/port_undef.inc>\n#endif")
# These two repeat private names of other files.
list(FILTER sources INCLUDE REGEX "extension_set_heavy|generated_message_reflection")
set_source_files_properties(${sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
install(DIRECTORY ${SOURCES}/protobuf/src/google TYPE INCLUDE FILES_MATCHING PATTERN *.h PATTERN *.inc)

# libexif is under the LGPL, so it stays a file that a user can replace.
file(CONFIGURE OUTPUT empty.c CONTENT "")
find_library(exif_archive libexif_objects.a REQUIRED)
add_library(exif SHARED empty.c)
set_target_properties(exif PROPERTIES SOVERSION 12)
target_link_libraries(exif PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,${exif_archive}>)
target_link_options(exif PRIVATE LINKER:-Bsymbolic)
string(REPLACE "--exclude-libs,ALL," "" CMAKE_SHARED_LINKER_FLAGS ${CMAKE_SHARED_LINKER_FLAGS})

install(TARGETS lcms2 isal protobuf exif)
