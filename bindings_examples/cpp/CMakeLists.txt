cmake_minimum_required(VERSION 3.16)
project(hot_plate C CXX)

set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 11)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

add_executable(game game.cpp npc.c)
if(UNIX)
  target_link_libraries(game m)
endif()
