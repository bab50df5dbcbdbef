// The user's arithmetic on each element of a dense product. src/ops/dense/product/fused.rs fills these holes.
#pragma once

#include "core/bits.cuh"
#include "core/generated.cuh"
#include "dense/gemm.cuh"

struct GeneratedEpilogue {
    template <class T>
    static DEVICE T of(const GemmArgs& args, u32 row, u32 col, T sum) {
        // A byte for each operand: the size of its elements, or zero if there is none.
        u64 widths;
        asm(HOLE("widths", "") : "=l"(widths));
        u64 bits = 0, operands[EPILOGUE_OPERANDS];
#pragma unroll
        for (u32 i = 0; i < EPILOGUE_OPERANDS; ++i) {
            const EpilogueOperand& operand = args.operands[i];
            const u32 width = u8(widths >> 8 * i), index = row * operand.row_stride + col * operand.col_stride;
            operands[i] = width && index < operand.len.get() ? load_bits(operand.elements, index, width) : 0;
        }
        memcpy(&bits, &sum, sizeof(T));
        asm(HOLE("epilogue", "%1 %2 %3 %4 %5")
            : "=l"(bits)
            : "l"(bits), "l"(operands[0]), "l"(operands[1]), "l"(operands[2]), "l"(operands[3]));
        memcpy(&sum, &bits, sizeof(T));
        return sum;
    }
};
