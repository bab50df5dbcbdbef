// Numbers that the host and the kernels share.
//
// build.rs copies every unindented `constexpr u32` under kernels/ into Rust's `abi` module, so none is written twice.
#pragma once

#define DEVICE __device__ __forceinline__

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i32 = int;
using i64 = long long;
using usize = u64;

// In a kernel's arguments, these two tell Rust to ask for a `bool` and for an `Option`. A plain pointer is never null.
using Flag = u32;
template <class T>
using Nullable = T*;

// Every buffer that a plan allocates starts on a multiple of this many bytes.
constexpr u32 ALIGNMENT = 256;

constexpr u32 DTYPE_BOOL = 0;
constexpr u32 DTYPE_U8 = 1;
constexpr u32 DTYPE_U16 = 2;
constexpr u32 DTYPE_U32 = 3;
constexpr u32 DTYPE_U64 = 4;
constexpr u32 DTYPE_I8 = 5;
constexpr u32 DTYPE_I16 = 6;
constexpr u32 DTYPE_I32 = 7;
constexpr u32 DTYPE_I64 = 8;
constexpr u32 DTYPE_F16 = 9;
constexpr u32 DTYPE_BF16 = 10;
constexpr u32 DTYPE_F32 = 11;
constexpr u32 DTYPE_F64 = 12;
constexpr u32 DTYPE_C64 = 13;
constexpr u32 DTYPE_C128 = 14;
constexpr u32 DTYPE_KEY = 15;
constexpr u32 DTYPE_E4M3 = 16;
constexpr u32 DTYPE_E5M2 = 17;

// Of two faults at one entry, the lower code is reported.
constexpr u32 FAULT_OUT_OF_RANGE = 1;
constexpr u32 FAULT_UNSORTED = 2;
constexpr u32 FAULT_DUPLICATE = 3;
constexpr u32 FAULT_DIVISION_BY_ZERO = 4;
constexpr u32 FAULT_UNMATCHED = 5;
constexpr u32 FAULT_TAG_ORDER = 6;
constexpr u32 FAULT_BAD_POSITION = 7;
constexpr u32 FAULT_EMPTY = 8;
constexpr u32 FAULT_REPEATED_ROW = 9;
constexpr u32 FAULT_MISSING_PIVOT = 10;
constexpr u32 FAULT_ZERO_PIVOT = 11;
constexpr u32 FAULT_PREMATURE_ROW = 12;
constexpr u32 FAULT_BEYOND_SOURCE = 20;
constexpr u32 FAULT_NOT_FINITE = 21;
constexpr u32 FAULT_ZERO_STEP = 22;
constexpr u32 FAULT_BEYOND_CAPACITY = 23;
constexpr u32 FAULT_BEYOND_TYPE = 24;
constexpr u32 FAULT_EMPTY_RANGE = 25;
constexpr u32 FAULT_BAD_WEIGHT = 26;
constexpr u32 FAULT_TOO_FEW_WEIGHTS = 27;
constexpr u32 FAULT_REPEATED_VERTEX = 28;
constexpr u32 FAULT_UNMET = 29;
constexpr u32 FAULT_BAD_OFFSET = 30;
constexpr u32 FAULT_BAD_OFFER = 31;

// These codes stop a run as a fault does, but do not mean that an entry is bad.
constexpr u32 HALT_NO_ROOM = 128;
constexpr u32 HALT_IN_BODY = 129;
