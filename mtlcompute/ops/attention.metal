// softmax(q k^T * scale + mask) v, without storing the scores.
//
// A threadgroup takes QUERIES rows of one head, and walks along the keys, KEYS at a time. Each row
// keeps its highest score so far and the sum of its exponentials; when the highest changes, what
// has been summed is scaled to match. If there are too few queries to fill the device, the keys are
// split among several groups, and `join_splits` combines their results in the same way.
//
// Macros: T, the element type; MASK, the mask's, if there is one; QUERIES and KEYS; DEPTH and
// WIDTH, how much of a key and of a value a tile holds; SIMDGROUPS; PIPELINED; and tile.h's.
#include "tile.h"
using namespace metal;

constant constexpr int MAX_AXES = 15;

// Of one operand, in elements. `strides` lead from one head to another.
struct Layout {
    long start, row, column;
    long strides[MAX_AXES];
};

struct Problem {
    Layout q, k, v, mask, out;
    uint extents[MAX_AXES]; // of the batch and head axes, fastest first
    int axes;
    int queries, capacity, depth, width;
    int splits;
    int causal;
};

struct Offsets {
    long q, k, v, mask, out;
};

METAL_FUNC Offsets find_head(constant Problem &p, uint head) {
    Offsets at = {p.q.start, p.k.start, p.v.start, p.mask.start, p.out.start};
    for (int axis = 0; axis < p.axes; axis++) {
        const long index = head % p.extents[axis];
        head /= p.extents[axis];
        at.q += index * p.q.strides[axis];
        at.k += index * p.k.strides[axis];
        at.v += index * p.v.strides[axis];
        at.mask += index * p.mask.strides[axis];
        at.out += index * p.out.strides[axis];
    }
    return at;
}

using QueryPanel = tile::panel<T, QUERIES, DEPTH>;
using KeyPanel = tile::panel<T, DEPTH, KEYS, true>;
using ValuePanel = tile::panel<T, KEYS, WIDTH>;
using Scores = tile::sums<QUERIES, KEYS, SIMDGROUPS>;
using Weights = tile::operand<T, QUERIES, KEYS, SIMDGROUPS>;
using Output = tile::sums<QUERIES, WIDTH, SIMDGROUPS>;

constant constexpr int THREADS = Scores::threads;

#define FOR_ROWS(i) TILE_UNROLL for (int i = 0; i < Scores::rows_held; i++)
#define FOR_COLUMNS(j, Sums) TILE_UNROLL for (int j = 0; j < Sums::columns_held; j++)

#ifdef MASK
using Mask = MASK;
#else
using Mask = bool;
#endif

// Scores are usually scaled inside the exponential, where that is free. A mask that is added needs
// them scaled before, and so does a scale that would change which of them is highest.
METAL_FUNC bool scales_early(float scale) { return !is_same<Mask, bool>::value || !(scale > 1e-30f); }
METAL_FUNC float exponent_scale(float scale) {
    return scales_early(scale) ? M_LOG2E_F : M_LOG2E_F * scale;
}

METAL_FUNC float masked(float score, bool attends) { return attends ? score : -INFINITY; }
template <typename Real> METAL_FUNC float masked(float score, Real bias) {
    return score + float(bias);
}

// What a group works on. Its queries are numbered from 0, and its keys are `begin` to `end`.
struct Task {
    tile::source<T> q, k, v; // k is transposed
    tile::source<Mask> mask;
    int begin, end;
    int horizon; // query i sees the keys before horizon + i
    float scale;
};

METAL_FUNC void apply_mask(thread Scores &scores, tile::source<Mask> mask, int key) {
    const bool packed = mask.column_stride == 1 && key + KEYS <= mask.columns;
    FOR_ROWS(i) {
        const device Mask *row = mask.origin + min(scores.row(i), mask.rows - 1) * mask.row_stride;
        if (packed) {
            row += key + scores.column(0);
            FOR_COLUMNS(j, Scores) {
                scores.at(i, j) = masked(scores.at(i, j), row[scores.column(j) - scores.column(0)]);
            }
        } else {
            FOR_COLUMNS(j, Scores) {
                const int column = min(key + scores.column(j), mask.columns - 1);
                scores.at(i, j) = masked(scores.at(i, j), row[column * mask.column_stride]);
            }
        }
    }
}

// Gives -INFINITY to the keys that a query may not see, in the block that starts at `key`.
METAL_FUNC void hide_keys(thread Scores &scores, const thread Task &task, int key) {
    if (scales_early(task.scale)) {
        FOR_ROWS(i) {
            FOR_COLUMNS(j, Scores) { scores.at(i, j) *= task.scale; }
        }
    }
#ifdef MASK
    apply_mask(scores, task.mask, key);
#endif
    if (key + KEYS > min(task.horizon, task.end)) {
        FOR_ROWS(i) {
            const int seen = min(task.horizon + scores.row(i), task.end) - key - scores.column(0);
            FOR_COLUMNS(j, Scores) {
                scores.at(i, j) = masked(scores.at(i, j), scores.column(j) - scores.column(0) < seen);
            }
        }
    }
}

// The softmax so far, for each row that this thread has a part of.
struct Softmax {
    float top[Scores::rows_held];   // never -INFINITY, which would give NaN when subtracted
    float total[Scores::rows_held]; // of this thread's columns alone
    float shrink[Scores::rows_held];
    float factor;

    METAL_FUNC Softmax(float scale) : factor(exponent_scale(scale)) {
        FOR_ROWS(i) {
            top[i] = -FLT_MAX;
            total[i] = 0;
        }
    }

    // Turns a block of scores into weights.
    METAL_FUNC void weigh(thread Scores &scores) {
        FOR_ROWS(i) {
            const float highest = fmax(top[i], scores.row_max(i));
            shrink[i] = exp2((top[i] - highest) * factor);
            top[i] = highest;
        }
        FOR_ROWS(i) {
            const float highest = top[i], by = factor;
            FOR_COLUMNS(j, Scores) { scores.at(i, j) = exp2((scores.at(i, j) - highest) * by); }
            total[i] = total[i] * shrink[i] + scores.held_sum(i);
        }
    }

    // Brings what earlier blocks gave to the scale of the last one weighed.
    METAL_FUNC void rescale(thread Output &output) const {
        FOR_ROWS(i) {
            const float by = shrink[i];
            FOR_COLUMNS(j, Output) { output.at(i, j) *= by; }
        }
    }
};

#if PIPELINED
#ifndef STAGGER
#define STAGGER (SIMDGROUPS == 8)
#endif

struct Panels {
    QueryPanel q;
    KeyPanel k[2];
    ValuePanel v[2];
};

// Starts to fetch the values of the block at `key`, and the keys of the next one.
METAL_FUNC void fetch_ahead(const thread Task &task, threadgroup Panels &panels, int key, int stage,
                            uint index) {
    if (key + KEYS < task.end) {
        tile::fetch<THREADS>(panels.k[stage ^ 1], task.k, 0, key + KEYS, index);
    }
    if (key < task.end) {
        tile::fetch<THREADS>(panels.v[stage], task.v, key, 0, index);
    }
    tile::commit();
}

// For NVIDIA's GPUs, where three things can overlap: the next blocks arrive from memory, the matrix
// unit multiplies, and the threads weigh. Each step has one barrier. In a group of two warpgroups,
// the second meets it before weighing and the first after, so they take turns at the matrix unit.
// A whole key must fit DEPTH.
METAL_FUNC void attend(const thread Task &task, threadgroup Panels &panels, thread Softmax &softmax,
                       thread Output &output, uint index) {
    if (task.begin >= task.end) {
        return;
    }
    const bool second = STAGGER && simd_broadcast_first(index) >= 128;
    Scores scores(index);
    Weights weights(index);
    tile::fetch<THREADS>(panels.q, task.q, 0, 0, index);
    tile::fetch<THREADS>(panels.k[0], task.k, 0, task.begin, index);
    tile::commit();
    fetch_ahead(task, panels, task.begin, 0, index);
    tile::await<1>();
    tile::multiply_add(scores, panels.q, panels.k[0]);

    int stage = 0;
    for (int key = task.begin;; stage ^= 1) {
        if (second) {
            tile::finish<0>(output);
            tile::await<0>();
            fetch_ahead(task, panels, key + KEYS, stage ^ 1, index);
        }
        hide_keys(scores, task, key);
        softmax.weigh(scores);
        key += KEYS;
        if (key >= task.end) {
            break;
        }
        tile::finish<0>(output);
        weights.convert(scores);
        scores.clear();
        if (!second) {
            tile::await<0>();
        }
        tile::start_multiply_add(scores, panels.q, panels.k[stage ^ 1]);
        softmax.rescale(output);
        tile::start_multiply_add(output, weights, panels.v[stage]);
        if (!second) {
            fetch_ahead(task, panels, key, stage ^ 1, index);
        }
        tile::finish<1>(scores);
    }
    tile::finish<0>(output);
    weights.convert(scores);
    softmax.rescale(output);
    if (!second) {
        tile::await<0>();
    }
    tile::multiply_add(output, weights, panels.v[stage]);
}

#else

// Keys and values take turns in the same memory.
struct Panels {
    QueryPanel q;
    alignas(KeyPanel) alignas(ValuePanel) char
        k_or_v[sizeof(KeyPanel) > sizeof(ValuePanel) ? sizeof(KeyPanel) : sizeof(ValuePanel)];
};

METAL_FUNC void attend(const thread Task &task, threadgroup Panels &panels, thread Softmax &softmax,
                       thread Output &output, uint index) {
    threadgroup KeyPanel &keys = *reinterpret_cast<threadgroup KeyPanel *>(panels.k_or_v);
    threadgroup ValuePanel &values = *reinterpret_cast<threadgroup ValuePanel *>(panels.k_or_v);
    for (int key = task.begin; key < task.end; key += KEYS) {
        Scores scores(index);
        for (int d = 0; d < task.q.columns; d += DEPTH) {
            if (key == task.begin || task.q.columns > DEPTH) {
                tile::fetch<THREADS>(panels.q, task.q, 0, d, index);
            }
            tile::fetch<THREADS>(keys, task.k, d, key, index);
            tile::commit();
            tile::await<0>();
            tile::multiply_add(scores, panels.q, keys);
            tile::barrier();
        }
        tile::fetch<THREADS>(values, task.v, key, 0, index);
        tile::commit();
        hide_keys(scores, task, key);
        softmax.weigh(scores);
        softmax.rescale(output);
        Weights weights(index);
        weights.convert(scores);
        tile::await<0>();
        tile::multiply_add(output, weights, values);
        tile::barrier();
    }
}

#endif

// Stores the rows and columns of `output` that lie inside `to`, whose rows are packed.
template <typename Real>
METAL_FUNC void store(thread Output &output, device Real *to, long row_stride, int rows, int columns) {
    const bool in_pairs = columns >= WIDTH && THREADS > 1 &&
                          (reinterpret_cast<ulong>(to) / sizeof(Real) | ulong(row_stride)) % 2 == 0;
    FOR_ROWS(i) {
        if (output.row(i) >= rows) {
            continue;
        }
        device Real *row = to + output.row(i) * row_stride;
        if (in_pairs) {
            TILE_UNROLL for (int j = 0; j < Output::columns_held; j += 2) {
                *reinterpret_cast<device vec<Real, 2> *>(row + output.column(j)) =
                    vec<Real, 2>(Real(output.at(i, j)), Real(output.at(i, j + 1)));
            }
        } else {
            FOR_COLUMNS(j, Output) {
                if (output.column(j) < columns) {
                    row[output.column(j)] = Real(output.at(i, j));
                }
            }
        }
    }
}

// The grid is (blocks of queries, splits * blocks of a value, heads). With several splits, results
// go to `parts` as (head, query, split, width), and to `summaries` with their highest and total.
[[max_total_threads_per_threadgroup(THREADS)]]
kernel void attention(const device T *q [[buffer(0)]],
                      const device T *k [[buffer(1)]],
                      const device T *v [[buffer(2)]],
                      const device Mask *mask [[buffer(3)]],
                      device T *out [[buffer(4)]],
                      device float *parts [[buffer(5)]],
                      device float2 *summaries [[buffer(6)]],
                      constant Problem &p [[buffer(7)]],
                      constant float &scale [[buffer(8)]],
                      constant int &kv_length [[buffer(9)]],
                      threadgroup uint4 *memory [[threadgroup(0)]],
                      uint3 group [[threadgroup_position_in_grid]],
                      uint index [[thread_index_in_threadgroup]]) {
    const Offsets at = find_head(p, group.z);
    // The last queries go first, since under a causal mask they have the most to do.
    const int query = ((p.queries - 1) / QUERIES - group.x) * QUERIES, rows = p.queries - query;
    const int split = group.y % p.splits, column = group.y / p.splits * WIDTH;
    const int length = clamp(kv_length, 0, p.capacity), columns = p.width - column;
    const int horizon = p.causal ? length - rows + 1 : length;
    const int needed = clamp(horizon + QUERIES - 1, 0, length);
    const int share = ((needed + KEYS - 1) / KEYS + p.splits - 1) / p.splits * KEYS;
    const Task task = {
        tile::source<T>(q + at.q + query * p.q.row, p.q.row, p.q.column, rows, p.depth),
        tile::source<T>(k + at.k, p.k.column, p.k.row, p.depth, length),
        tile::source<T>(v + at.v + column * p.v.column, p.v.row, p.v.column, length, columns),
        tile::source<Mask>(mask + at.mask + query * p.mask.row, p.mask.row, p.mask.column, rows,
                           length),
        split * share,
        min(split * share + share, needed),
        horizon,
        scale};

    Softmax softmax(scale);
    Output output(index);
    attend(task, *reinterpret_cast<threadgroup Panels *>(memory), softmax, output, index);

    const long first_part = (long(group.z) * p.queries + query) * p.splits + split;
    FOR_ROWS(i) {
        const float total = Scores::join_sum(softmax.total[i]);
        if (p.splits > 1 && column + output.column(0) == 0 && output.row(i) < rows) {
            summaries[first_part + output.row(i) * p.splits] = float2(softmax.top[i], total);
        }
        softmax.shrink[i] = total == 0 ? 0.0f : 1 / total; // a row that sees no key is zero
    }
    softmax.rescale(output);
    if (p.splits > 1) {
        store(output, parts + first_part * p.width + column, long(p.splits) * p.width, rows, columns);
    } else {
        store(output, out + at.out + query * p.out.row + column, p.out.row, rows, columns);
    }
}

// The grid is (width, queries, heads).
kernel void join_splits(const device float *parts [[buffer(0)]],
                        const device float2 *summaries [[buffer(1)]],
                        device T *out [[buffer(2)]],
                        constant Problem &p [[buffer(3)]],
                        constant float &scale [[buffer(4)]],
                        uint3 at [[thread_position_in_grid]]) {
    const long first = (long(at.z) * p.queries + at.y) * p.splits;
    float top = -FLT_MAX, total = 0, sum = 0;
#pragma clang loop unroll_count(16)
    for (int split = 0; split < p.splits; split++) {
        top = fmax(top, summaries[first + split].x);
    }
#pragma clang loop unroll_count(16)
    for (int split = 0; split < p.splits; split++) {
        const float2 summary = summaries[first + split];
        const float weight = summary.y * exp2((summary.x - top) * exponent_scale(scale));
        total += weight;
        sum += weight * parts[(first + split) * p.width + at.x];
    }
    out[find_head(p, at.z).out + at.y * p.out.row + at.x] = T(total == 0 ? 0.0f : sum / total);
}
