// What a file needs that is compiled to PTX, and completed by src/codegen/ when a plan compiles.
#pragma once

#include "core/step.cuh"

#define EXPORT extern "C" __device__

// Generated arithmetic calls this.
EXPORT double float_remainder(double a, double b) { return fmod(a, b); }

// Inline PTX that the generator replaces by code for a 64-bit result, from these further 64-bit operands.
#define HOLE(name, operands) "// hole " name " %0 " operands
