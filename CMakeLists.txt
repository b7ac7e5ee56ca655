cmake_minimum_required(VERSION 3.18...4.0)
project(headrace LANGUAGES NONE)

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  unset(CMAKE_CXX_COMPILER CACHE)  # So that the next attempt looks again.
  message(FATAL_ERROR "headrace needs a C++17 compiler, and found none that works. Install one "
          "(`apt install g++`, `dnf install gcc-c++` or `xcode-select --install`), or set CXX.")
endif()
enable_language(CXX)

option(HEADRACE_WERROR "Treat compiler warnings as errors" OFF)
option(HEADRACE_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
set(HEADRACE_OUTPUT_DIR "" CACHE PATH "Where to put the module when building in a checkout")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

find_package(Python 3.11 COMPONENTS Interpreter Development.Module NumPy)
if(NOT Python_FOUND)
  message(FATAL_ERROR "headrace needs Python 3.11 or later with its headers, and NumPy. For the "
          "headers, run `apt install python3-dev` or `dnf install python3-devel`.")
endif()
find_package(Threads REQUIRED)

add_compile_options(-Wall -Wextra -fno-math-errno -fno-strict-aliasing)
if(HEADRACE_WERROR)
  add_compile_options(-Werror)
endif()
if(HEADRACE_SANITIZE)
  add_compile_options(
    -O1 -g1 -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
    -DHEADRACE_SANITIZE)
  add_link_options(-fsanitize=address,undefined)
endif()
include_directories(native)

file(GLOB RUNTIME_SOURCES CONFIGURE_DEPENDS native/*.cpp)
file(GLOB EAGER_SOURCES CONFIGURE_DEPENDS native/eager/*.cpp)
file(GLOB_RECURSE KERNEL_SOURCES CONFIGURE_DEPENDS native/kernels/*.cpp)

Python_add_library(_native MODULE WITH_SOABI ${RUNTIME_SOURCES} ${EAGER_SOURCES})
target_link_libraries(_native PRIVATE Python::NumPy Threads::Threads)
target_compile_options(_native PRIVATE -O2 -ffp-contract=off)
if(EAGER_SOURCES)
  set_source_files_properties(native/module.cpp PROPERTIES COMPILE_DEFINITIONS HEADRACE_EAGER)
endif()

# The kernels are built once per instruction set, and one set is chosen when the module loads.
function(add_kernels name vector_bytes)
  if(NOT KERNEL_SOURCES)
    return()
  endif()
  add_library(kernels_${name} STATIC ${KERNEL_SOURCES})
  target_compile_definitions(
    kernels_${name} PRIVATE HEADRACE_ISA=${name} HEADRACE_VECTOR_BYTES=${vector_bytes})
  target_compile_options(kernels_${name} PRIVATE -ffp-contract=fast ${ARGN})
  # Kernels register themselves, so nothing refers to them and the linker must keep them all.
  if(APPLE)
    target_link_libraries(_native PRIVATE "-Wl,-force_load,$<TARGET_FILE:kernels_${name}>")
  else()
    target_link_libraries(
      _native PRIVATE "-Wl,--whole-archive,$<TARGET_FILE:kernels_${name}>,--no-whole-archive")
  endif()
  target_link_libraries(_native PRIVATE kernels_${name})
endfunction()

# Baseline comes first: of an inline function that several sets share, the linker keeps the first.
add_kernels(baseline 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  add_kernels(avx2 32 -mavx2 -mfma -mbmi)
  # A sanitized build runs only here, and is slow to compile.
  set(AVX512 ON)
  if(HEADRACE_SANITIZE AND EXISTS /proc/cpuinfo)
    file(STRINGS /proc/cpuinfo AVX512 REGEX avx512bw LIMIT_COUNT 1)
  endif()
  if(AVX512)
    add_kernels(
      avx512 64 -mavx512f -mavx512vl -mavx512dq -mavx512bw -mfma -mbmi -mprefer-vector-width=512)
  endif()
endif()

if(HEADRACE_OUTPUT_DIR)
  set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${HEADRACE_OUTPUT_DIR})
endif()
install(TARGETS _native LIBRARY DESTINATION headrace)

add_subdirectory(native/capi)
