// What passes between compiled kernels and the emulation. It includes nothing, to compile quickly.
#pragma once

namespace plait::emulation {

inline constexpr unsigned kMostSharedBytes = 227 << 10;

struct Operand {
  void* address;
  unsigned bytes;
  /// As in an asm statement, or null.
  const char* constraint;
};

struct Machine {
  unsigned group;
  unsigned thread;
  /// Carries out an instruction in which %0, %1... stand for the operands.
  void (*execute)(const char* instruction, const Operand* operands, unsigned count);
  /// Ends the launch.
  void (*fault)(const char* what, unsigned line);
};

struct Entry {
  const char* name;
  void (*run)(void** parameters);
  int parameters;
  unsigned most_threads;
  bool has_shared_memory;
};

/// What a compiled file defines, as `plait_emulated`.
struct Exports {
  /// The last has no name.
  const Entry* entries;
  unsigned subgroup;
  const Machine** machine;
  /// All of shared memory is thread-local. This gives the part that a launch asks for.
  unsigned char* (*dynamic_shared)();
  unsigned dynamic_capacity;
};

}  // namespace plait::emulation
