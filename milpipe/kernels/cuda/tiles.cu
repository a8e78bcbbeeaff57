// What follows the matrix product of a tile: distances, and their sums or minima over bags.
// No sum uses atomics, so the same input always gives the same bits.
// Compiled with PRODUCT (the type of the tile), CHAIN (rungs in a chain) and CHAINS (chains in a launch) defined.

#define WARP 32
#define ALL_LANES 0xffffffffu
#define AHEAD 4  // rows whose products are loaded before the first is used
#define GROUP 256  // threads in a block of add_columns

// A thread takes one column of the tile. Those past the edge repeat the last, so that warps stay whole.
#define TILE_PARAMETERS \
    const PRODUCT* __restrict__ products, int width, int n_features, double cancelled, \
    const double* __restrict__ a, const double* __restrict__ a_norms, const double* __restrict__ a_scales, \
    const double* __restrict__ b, const double* __restrict__ b_norms, const double* __restrict__ b_scales
#define COLUMN_OF_THREAD \
    const int thread = blockIdx.x * blockDim.x + threadIdx.x, j = min(thread, width - 1); \
    const double b_norm = b_norms[j], b_scale = b_scales[j]
#define SQUARED_DISTANCE(product, i) \
    squared_distance(product * a_scales[i] * b_scale, a_norms[i] + b_norm, cancelled, a, i, b, j, n_features)

// A distance lost to cancellation is summed again from the differences, by the whole warp, whose lanes share row i.
__device__ __forceinline__ double squared_distance(
    double product, double norms, double cancelled, const double* a, int i, const double* b, int j, int n_features
) {
    double distance = norms - 2 * product;
    const int lane = threadIdx.x % WARP;
    for (unsigned lost = __ballot_sync(ALL_LANES, distance < cancelled * norms); lost; lost &= lost - 1) {
        const int owner = __ffs(lost) - 1;
        const double *x = a + (size_t)i * n_features, *y = b + (size_t)__shfl_sync(ALL_LANES, j, owner) * n_features;
        double total = 0;
        for (int k = lane; k < n_features; k += WARP) total += (x[k] - y[k]) * (x[k] - y[k]);
        for (int step = WARP / 2; step; step /= 2) total += __shfl_xor_sync(ALL_LANES, total, step);
        if (lane == owner) distance = total;
    }
    return distance;
}

// out[i, j] = the squared distance, for the rows of each segment.
extern "C" __global__ void squared_distances(TILE_PARAMETERS, const int* __restrict__ segments, double* out) {
    COLUMN_OF_THREAD;
    for (int i = segments[blockIdx.y]; i < segments[blockIdx.y + 1]; i++) {
        const double distance = SQUARED_DISTANCE(products[(size_t)i * width + j], i);
        if (thread < width) out[(size_t)i * width + j] = distance;
    }
}

// Lower out[bag of the segment, j] to the least squared distance. Doubles from zero up are ordered as their bits are.
extern "C" __global__ void lower_to_nearest(
    TILE_PARAMETERS, const int* __restrict__ segments, const int* __restrict__ segment_bags, double* out
) {
    COLUMN_OF_THREAD;
    double least = 1e308;
    for (int i = segments[blockIdx.y]; i < segments[blockIdx.y + 1]; i++)
        least = fmin(least, SQUARED_DISTANCE(products[(size_t)i * width + j], i));
    unsigned long long* place = (unsigned long long*)(out + (size_t)segment_bags[blockIdx.y] * width + j);
    atomicMin(place, (unsigned long long)__double_as_longlong(least));
}

// sums[layer, segment, j] = the weighted sum of the instance kernel down the segment's rows.
// Chain c starts from exp(-seeds[c] * distance), or from the polynomial if there is a degree, and is squared from rung
// to rung. A pair counts fully if j > i + diagonal, by half if they are equal, and otherwise not at all.
extern "C" __global__ void __launch_bounds__(128) sum_rows(
    TILE_PARAMETERS, const int* __restrict__ segments, const double* __restrict__ a_weights, int diagonal,
    const double* __restrict__ seeds, const int* __restrict__ layer_of, int degree, double coef0,
    double* __restrict__ sums
) {
    COLUMN_OF_THREAD;
    const int top = segments[blockIdx.y];
    const int last_column = (blockIdx.x + 1) * blockDim.x - 1;
    const int bottom = min(segments[blockIdx.y + 1], last_column - diagonal + 1);
    double totals[CHAINS][CHAIN] = {}, gammas[CHAINS];
#pragma unroll
    for (int c = 0; c < CHAINS; c++) gammas[c] = seeds[c];

    for (int first = top; first < bottom; first += AHEAD) {
        PRODUCT ahead[AHEAD];
#pragma unroll
        for (int k = 0; k < AHEAD; k++) ahead[k] = products[(size_t)min(first + k, bottom - 1) * width + j];
#pragma unroll
        for (int k = 0; k < AHEAD; k++) {
            const int i = first + k;
            if (i >= bottom) break;
            const double weight = j > i + diagonal ? a_weights[i] : j == i + diagonal ? a_weights[i] / 2 : 0;
            if (degree) {
#pragma unroll
                for (int c = 0; c < CHAINS; c++) {
                    const double base = gammas[c] * ahead[k] + coef0;
                    double power = base;
                    for (int times = 1; times < degree; times++) power *= base;
                    totals[c][0] += weight * power;
                }
                continue;
            }
            const double distance = SQUARED_DISTANCE(ahead[k], i);
#pragma unroll
            for (int c = 0; c < CHAINS; c++) {
                double value = exp(fmax(-gammas[c] * distance, -700.0));
#pragma unroll
                for (int rung = 0; rung < CHAIN; rung++) {
                    totals[c][rung] += weight * value;
                    value *= value;
                }
            }
        }
    }
#pragma unroll
    for (int c = 0; c < CHAINS; c++)
#pragma unroll
        for (int rung = 0; rung < CHAIN; rung++) {
            const int layer = layer_of[c * CHAIN + rung];
            if (layer >= 0 && thread < width) sums[((size_t)layer * gridDim.y + blockIdx.y) * width + j] = totals[c][rung];
        }
}

// Add the sums of a row bag's segments and a column bag's columns to out[layer, row bag, first_bag + column bag].
// `lanes` threads, a power of two, share each column bag. The grid's y is the row bag and its z the layer.
extern "C" __global__ void add_columns(
    const double* __restrict__ sums, int width, const int* __restrict__ first_segments,
    const int* __restrict__ column_offsets, int n_column_bags, const double* __restrict__ b_weights, int lanes,
    double* __restrict__ out, int out_width, int first_bag
) {
    __shared__ double totals[GROUP];
    const int bag = (blockIdx.x * GROUP + threadIdx.x) / lanes, lane = threadIdx.x % lanes;
    const double* layer = sums + (size_t)blockIdx.z * first_segments[gridDim.y] * width;
    double total = 0;
    if (bag < n_column_bags)
        for (int j = column_offsets[bag] + lane; j < column_offsets[bag + 1]; j += lanes) {
            double column = 0;
            for (int s = first_segments[blockIdx.y]; s < first_segments[blockIdx.y + 1]; s++)
                column += layer[(size_t)s * width + j];
            total += b_weights[j] * column;
        }
    totals[threadIdx.x] = total;
    for (int step = lanes / 2; step; step /= 2) {
        __syncthreads();
        if (lane < step) totals[threadIdx.x] += totals[threadIdx.x + step];
    }
    if (bag < n_column_bags && lane == 0)
        out[((size_t)blockIdx.z * gridDim.y + blockIdx.y) * out_width + first_bag + bag] += totals[threadIdx.x];
}
