/* A linear layer in 16-bit integers, by two levels of Strassen's method, which is exact in integers.
 *
 * Each factor is cut into 4 × 4 blocks. 49 products of signed sums of blocks then stand for the usual 64.
 * The caller gives the signs, and the weights' sums.
 */
#include <immintrin.h>
#include <math.h>
#include <stdint.h>

enum { CUTS = 4, BLOCKS = CUTS * CUTS, PRODUCTS = 49 };
/* One product's tile takes 12 of the 16 registers. */
enum { ROWS = 6, COLUMNS = 16, DEPTH = 192, WIDTH = CUTS * DEPTH };

/* Two rows of this length have a product under 2^31 (Cauchy-Schwarz), with room for their rounding. */
static const float LENGTH = 46000;
/* A sum has up to four blocks. */
static const float LARGEST = INT16_MAX / 4;

/* Each row becomes its step times whole numbers. */
void round_rows(const float *restrict values, long rows, long stride, int16_t *restrict whole, float *restrict steps) {
    for (long row = 0; row < rows; row++, values += stride, whole += WIDTH) {
        float squares = 0, largest = 1e-30f;
#pragma omp simd reduction(+ : squares) reduction(max : largest)
        for (int k = 0; k < WIDTH; k++) {
            squares += values[k] * values[k];
            largest = fmaxf(largest, fabsf(values[k]));
        }
        steps[row] = fmaxf(sqrtf(squares) / LENGTH, largest / LARGEST);
        float inverse = 1 / steps[row];
        for (int k = 0; k < WIDTH; k++) whole[k] = (int32_t)rintf(values[k] * inverse);
    }
}

/* A product's blocks with their signs, as pairs. A sign of 0 ends the list. */
typedef const int16_t Terms[PRODUCTS][CUTS + 1][2];
typedef int16_t InputSums[PRODUCTS][ROWS][DEPTH];
typedef int16_t WeightSums[PRODUCTS][DEPTH / 2][COLUMNS][2];

void sum_blocks(const int16_t (*restrict whole)[CUTS][ROWS][CUTS][DEPTH], long tiles, Terms terms, InputSums *restrict sums) {
    for (long tile = 0; tile < tiles; tile++)
        for (int product = 0; product < PRODUCTS; product++)
            for (int row = 0; row < ROWS; row++) {
                __m256i sum[DEPTH / 16] = {0};
                for (const int16_t *term = terms[product][0]; term[1]; term += 2) {
                    const __m256i_u *block = (const __m256i_u *)whole[tile][term[0] / CUTS][row][term[0] % CUTS];
                    for (int k = 0; k < DEPTH / 16; k++)
                        sum[k] = _mm256_add_epi16(sum[k], _mm256_sign_epi16(block[k], _mm256_set1_epi16(term[1])));
                }
                for (int k = 0; k < DEPTH / 16; k++) ((__m256i_u *)sums[tile][product][row])[k] = sum[k];
            }
}

/* In assembly, because the compiler would keep the products in registers and their sums in memory. */
static inline void multiply_tile(const int16_t *inputs, const int16_t *weights, __v8su tile[2 * ROWS]) {
    __asm__ volatile(
        "vzeroall; mov $%c[turns], %%ecx\n"
        ".macro row r, left, right\n"
        "  vpbroadcastd \\r * %c[row_bytes] + 4 * pair(%[inputs]), %%ymm14\n"
        "  vpmaddwd %%ymm12, %%ymm14, %%ymm15; vpmaddwd %%ymm13, %%ymm14, %%ymm14\n"
        "  vpaddd %%ymm15, %%ymm\\left, %%ymm\\left; vpaddd %%ymm14, %%ymm\\right, %%ymm\\right\n"
        ".endm\n"
        "1: prefetcht0 %c[row_bytes] * 6(%[inputs], %[ahead]); prefetcht0 %c[row_bytes] * 6 + 64(%[inputs], %[ahead])\n"
        ".set pair, 0; .rept 4\n"
        "  prefetcht0 64 * pair + 1024(%[weights])\n"
        "  vmovdqu 64 * pair(%[weights]), %%ymm12; vmovdqu 64 * pair + 32(%[weights]), %%ymm13\n"
        "  row 0, 0, 1; row 1, 2, 3; row 2, 4, 5; row 3, 6, 7; row 4, 8, 9; row 5, 10, 11\n"
        ".set pair, pair + 1; .endr; .purgem row\n"
        "add $16, %[inputs]; add $80, %[ahead]; add $256, %[weights]; dec %%ecx; jnz 1b\n"
        ".irp i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11; vmovdqa %%ymm\\i, 32 * \\i(%[tile]); .endr"
        : [inputs] "+r"(inputs), [weights] "+r"(weights), [ahead] "+r"((long){0})
        : [tile] "r"(tile), [turns] "i"(DEPTH / 8), [row_bytes] "i"(2 * DEPTH)
        : "rcx", "cc", "memory", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9",
          "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
}

/* Sets the outputs to `start` plus the product. `start` has a row for each output row, or with a stride of 0 one for all. */
void multiply(const InputSums *inputs, const float *input_steps, long tiles, const WeightSums *weights,
              const float *weight_steps, long columns, Terms terms, const float *start, long stride, float *outputs) {
    for (long column = 0; column < columns; column += CUTS * COLUMNS, weights++)
        for (long tile = 0; tile < tiles; tile++) {
            /* Unsigned, as sums on the way may wrap around. */
            __v8su sums[BLOCKS][2 * ROWS] = {0}, own[2 * ROWS];
            for (int product = 0; product < PRODUCTS; product++) {
                multiply_tile(inputs[tile][product][0], (*weights)[product][0][0], own);
                for (const int16_t *term = terms[product][0]; term[1]; term += 2)
                    for (int i = 0; i < 2 * ROWS; i++) sums[term[0]][i] += term[1] > 0 ? own[i] : -own[i];
            }
            for (int row = 0; row < CUTS * ROWS; row++)
                for (int eighth = 0; eighth < 2 * CUTS; eighth++) {
                    long i = tile * CUTS * ROWS + row, j = column + 8 * eighth;
                    __m256i sum = (__m256i)sums[row / ROWS * CUTS + eighth / 2][row % ROWS * 2 + eighth % 2];
                    __m256 product = _mm256_cvtepi32_ps(sum) * (_mm256_loadu_ps(weight_steps + j) * input_steps[i]);
                    _mm256_storeu_ps(outputs + i * columns + j, product + _mm256_loadu_ps(start + i * stride + j));
                }
        }
}
