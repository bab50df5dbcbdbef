// One thread's share of one tile of a formula.
#pragma once

#include "core/pack.cuh"
#include "core/staging.cuh"
#include "expression/program.cuh"

#define EACH_ITEM(i) _Pragma("unroll") for (u32 i = 0; i < FORMULA_ITEMS; ++i)
#define EACH_RUN(i) _Pragma("unroll") for (u32 i = 0; i < FORMULA_ITEMS; i += FORMULA_RUN)

// The uniform cells, the slots, and then each thread's running totals. With one base, every access is known to be to
// shared memory, whatever the place.
template <class Cell>
struct Places {
    using Run = Pack<Cell, FORMULA_RUN>;

    static DEVICE char* base() {
        extern __shared__ uint4 memory[];
        return reinterpret_cast<char*>(memory);
    }

    // A uniform cell ends in a run of copies, for tiles to read.
    static DEVICE Pack<u64>& uniform(u32 place) { return reinterpret_cast<Pack<u64>*>(base())[place - FIRST_UNIFORM]; }
    static DEVICE u64 scalar(u32 place) { return uniform(place).elements[0]; }
    static DEVICE void set(u32 place, u64 bits) { uniform(place) = {bits, sizeof(Cell) == 8 ? bits : bits << 32 | u32(bits)}; }

    // The run that has this thread's item `i`.
    static DEVICE Run& run(u32 place, u32 i) {
        const bool is_slot = place < FIRST_UNIFORM;
        const u32 in_slot = FORMULA_UNIFORM_BYTES + place * FORMULA_TILE * sizeof(Cell) + threadIdx.x * sizeof(Run);
        const u32 first = is_slot ? in_slot : (place - FIRST_UNIFORM + 1) * 16 - sizeof(Run);
        return *reinterpret_cast<Run*>(base() + (first + i / FORMULA_RUN * (is_slot ? FORMULA_THREADS * u32(sizeof(Run)) : 0)));
    }

    static DEVICE Cell& cell(u32 place, u32 i) { return run(place, i).elements[i % FORMULA_RUN]; }

    static DEVICE u64* totals(const FormulaArgs& args, u32 number) {
        return reinterpret_cast<u64*>(base() + FORMULA_UNIFORM_BYTES + args.slots * FORMULA_TILE * u32(sizeof(Cell))) +
               number * FORMULA_THREADS;
    }
};

// Cells past the array's end hold anything, and reach no result.
template <class Cell>
struct Items {
    using Shared = Places<Cell>;
    using Run = typename Shared::Run;
    using Held = Cell[FORMULA_ITEMS];

    const Step& step;
    const FormulaArgs& args;
    u32 first;  // The index of its first element.
    u32 left;   // Elements from there on.

    static DEVICE u32 offset(u32 i) { return i / FORMULA_RUN * FORMULA_RUN * FORMULA_THREADS + i % FORMULA_RUN; }
    DEVICE bool has(u32 i) const { return offset(i) < left; }
    DEVICE bool moves_in_runs(u32 width) const { return width == sizeof(Cell) && has(FORMULA_ITEMS - 1); }

    static DEVICE void read(u32 place, Held& held) {
        EACH_RUN(i) {
            const Run run = Shared::run(place, i);
            held[i] = run.elements[0], held[i + 1] = run.elements[1];
        }
    }

    template <class Make>
    static DEVICE bool write(u32 slot, Make make) {
        __builtin_assume(slot < FIRST_UNIFORM);
        Held made;
        EACH_ITEM(i) made[i] = as<Cell>(make(i));
        EACH_RUN(i) Shared::run(slot, i) = {made[i], made[i + 1]};
        return true;
    }

    template <class Use>
    static DEVICE void with_bits(u32 width, Use use) {
        if (width == 4) use(u32{});
        else if (width == sizeof(Cell)) use(Cell{});
        else if (width == 1) use(u8{});
        else use(u16{});
    }

    DEVICE void stage(u32 array) const {
        __builtin_assume(array < FIRST_UNIFORM);
        const u32 width = width_at(args.array_widths, array);
        if (moves_in_runs(width)) {
            const Cell* from = static_cast<const Cell*>(args.arrays[array]) + first;
            EACH_RUN(i) copy_async(&Shared::run(array, i), reinterpret_cast<const Run*>(from + offset(i)));
            return;
        }
        with_bits(width, [&](auto bits) {
            using Bits = decltype(bits);
            const Bits* from = static_cast<const Bits*>(args.arrays[array]) + first;
            if constexpr (sizeof(Bits) < 4) {
                write(array, [&](u32 i) -> Bits { return has(i) ? from[offset(i)] : 0; });
            } else {
                EACH_ITEM(i) if (has(i)) copy_async(reinterpret_cast<Bits*>(&Shared::cell(array, i)), from + offset(i));
            }
        });
    }

    DEVICE void store(void* result, u32 width, const Held& a) const {
        if (moves_in_runs(width)) {
            EACH_RUN(i) *reinterpret_cast<Run*>(static_cast<Cell*>(result) + first + offset(i)) = {a[i], a[i + 1]};
            return;
        }
        with_bits(width, [&](auto bits) {
            auto* to = static_cast<decltype(bits)*>(result) + first;
            EACH_ITEM(i) if (has(i)) to[offset(i)] = a[i];
        });
    }

    DEVICE void check(Instruction does, const Held& a) const {
        u32 bad = 0;
        EACH_ITEM(i) bad |= (has(i) & a[i]) << i;
        if (!bad) return;
        const u32 i = __ffs(bad) - 1;
        does.fail(step, first + offset(i), Shared::cell(does.b(), i), Shared::cell(does.c(), i));
    }

    DEVICE void add_to_total(Instruction does, const Held& a, const Held& b) const {
        const Total total = args.totals[does.to()];
        u64& running = Shared::totals(args, does.to())[threadIdx.x];
        const auto sum = [&](auto type) {
            using T = decltype(type);
            f64 sum = as<f64>(running);
            if (total.kind == TOTAL_DOT) EACH_ITEM(i) sum += has(i) ? f64(as<T>(a[i])) * f64(as<T>(b[i])) : 0;
            else EACH_ITEM(i) sum += has(i) ? f64(as<T>(a[i])) : 0;
            running = as<u64>(sum);
        };
        const bool is_sum = total.kind == TOTAL_SUM || total.kind == TOTAL_DOT;
        if (is_sum && total.dtype == DTYPE_F32) return sum(f32{});
        if (is_sum && total.dtype == DTYPE_F64 && sizeof(Cell) == 8) return sum(f64{});
        u64 joined = running;
        const Ranking type = Ranking::of(total.dtype);
        if (total.kind == TOTAL_INTEGER_SUM) EACH_ITEM(i) joined += has(i) ? a[i] & Cell(type.all_bits) : 0;
        if (total.kind == TOTAL_GREATEST) EACH_ITEM(i) joined = max(joined, has(i) ? type.rank(a[i]) : 0);
#pragma unroll 1
        for (u32 i = 0; is_sum && i < FORMULA_ITEMS && has(i); ++i) {
            joined = total.joined(joined, total.of(Shared::cell(does.a(), i), Shared::cell(does.b(), i)));
        }
        running = joined;
    }

    // The common operators on the common types.
    template <class T>
    static DEVICE bool apply_natively(Instruction does, const Held& a, const Held& b) {
        const u32 function = does.action();
        const auto each = [&](auto apply) { return write(does.to(), [&](u32 i) { return apply(as<T>(a[i]), as<T>(b[i])); }); };
        if (function == FUNCTION_MUL) return each([](T a, T b) { return a * b; });
        if (function == FUNCTION_ADD) return each([](T a, T b) { return a + b; });
        if (function == FUNCTION_SUB) return each([](T a, T b) { return a - b; });
        if (function == FUNCTION_EQUAL) return each([](T a, T b) { return a == b; });
        if (function == FUNCTION_LESS) return each([](T a, T b) { return a < b; });
        if (function == FUNCTION_AT_MOST) return each([](T a, T b) { return a <= b; });
        if constexpr (T(0.5) > 0 && sizeof(T) == 4) return function == FUNCTION_DIV && each([](T a, T b) { return a / b; });
        return false;
    }

    // It returns false for a function that has no quick form.
    DEVICE bool apply(Instruction does, const Held& a, const Held& b) const {
        if (does.action() < FUNCTION_AND) {
            if (sizeof(Cell) == 8 && does.dtype() == DTYPE_F64) return apply_natively<f64>(does, a, b);
            if (does.dtype() == DTYPE_F32) return apply_natively<f32>(does, a, b);
            return does.dtype() == DTYPE_U32 && apply_natively<u32>(does, a, b);
        }
        switch (does.action()) {
            case FUNCTION_AND: return write(does.to(), [&](u32 i) { return a[i] & b[i]; });
            case FUNCTION_OR: return write(does.to(), [&](u32 i) { return a[i] | b[i]; });
            case FUNCTION_XOR: return write(does.to(), [&](u32 i) { return a[i] ^ b[i]; });
            case FUNCTION_COPY: return write(does.to(), [&](u32 i) { return a[i]; });
            case FUNCTION_SELECT: return write(does.to(), [&](u32 i) { return Shared::cell(does.c(), i) & 1 ? a[i] : b[i]; });
            case FUNCTION_RSQRT:
                return does.dtype() == DTYPE_F32 && write(does.to(), [&](u32 i) { return f32(1 / sqrt(f64(as<f32>(a[i])))); });
            case ACTION_INDEX: return write(does.to(), [&](u32 i) { return first + offset(i); });
            case ACTION_LOOK_UP:
                with_bits(does.width(), [&](auto bits) {
                    const auto* from = static_cast<const decltype(bits)*>(args.arrays[does.c()]);
                    write(does.to(), [&](u32 i) { return has(i) & (u32(a[i]) < u32(b[0])) ? from[u32(a[i])] : bits; });
                });
                return true;
            default: return false;
        }
    }

    DEVICE void start_loads() const {
#pragma unroll 1
        for (u32 array = 0; array < args.staged; ++array) stage(array);
    }

    DEVICE void run() const {
        await_own_copies();
#pragma unroll 1
        for (u32 next = args.first_of_each; next < args.first_of_last; ++next) {
            const Instruction does = args.code[next];
            Held a, b;
            read(does.a(), a);
            if (does.action() == ACTION_STORE) {
                store(args.results[does.to()], does.width(), a);
                continue;
            }
            read(does.b(), b);
            if (does.action() == ACTION_TOTAL) add_to_total(does, a, b);
            else if (does.action() == ACTION_CHECK) check(does, a);
            else if (!apply(does, a, b)) apply_one_by_one(does);
        }
    }

    DEVICE void apply_one_by_one(Instruction does) const {
#pragma unroll 1
        for (u32 i = 0; i < FORMULA_ITEMS && has(i); ++i) {
            const Cell a = Shared::cell(does.a(), i), b = Shared::cell(does.b(), i);
            Shared::cell(does.to(), i) = compute(does.action(), does.dtype(), does.result_type(), a, b);
        }
    }
};
