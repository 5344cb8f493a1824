/* Foraging animats (Williams & Bounds 1993) in plain C, a SIMD vector of animats at a time, one thread.
 *
 *   cc -O3 -march=native -mprefer-vector-width=512 -fno-math-errno -DHIDDEN=7 -DLEARN=1 forage.c -lm -o forage
 *   ./forage REPLICATES GENERATIONS [SEED]
 *
 * Prints CSV (replicate, generation, fitness_mean, fitness_best, one_way, left) and, on stderr, moves per second.
 * The -D switches choose among the readings in docs/models.md; the defaults are the project's.
 * Short cuts that the engine must not take: fitness ties go by slot, and bearings are good to 3e-7 turns.
 */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifndef HIDDEN
#define HIDDEN 7 /* 0: perceptron */
#endif
#ifndef LEARN
#define LEARN 0 /* 1: predict the next angle and distance by backprop */
#endif
#ifndef RESET
#define RESET 0 /* 1: forget learned weights at the start of every life */
#endif
#ifndef BIAS
#define BIAS 1
#endif
#ifndef RAW
#define RAW 0 /* 1: feed back the motor activations instead of the two action bits */
#endif
#ifndef TIE
#define TIE 0 /* among equally near food: 0 greatest bearing, 1 smallest bearing, 2 first placed */
#endif
#ifndef RATE
#define RATE 0.6f
#endif

#ifdef __AVX512F__
enum { L = 16 };
#else
enum { L = 8 }; /* GCC splits a comparison that is wider than a register into scalars */
#endif
enum { POP = 100, KEEP = 20, MUTATIONS = 5, WORLDS = 5, LIVES = 20, MOVES = 50, FOOD = 10, SIDE = 10 };
enum { TOP = HIDDEN ? HIDDEN : 4, OUTS = LEARN ? 4 : 2, FIRST = HIDDEN * 5, GENES = FIRST + OUTS * (TOP + 1) };
_Static_assert(SIDE + MOVES <= 64, "offsets must fit the 7-bit fields of the sensing key");

typedef float vf __attribute__((vector_size(4 * L)));
typedef int32_t vi __attribute__((vector_size(4 * L)));
#define EACH(i, n) _Pragma("GCC unroll 16") for (int i = 0; i < (n); i++)
#define F(x) __builtin_convertvector(x, vf)
#define ONES(mask) F((mask) & 1)

static uint64_t rng;
static uint32_t next(void) {
  uint64_t z = rng += 0x9e3779b97f4a7c15u;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
  z = (z ^ z >> 27) * 0x94d049bb133111ebu;
  return (z ^ z >> 31) >> 32;
}
static int below(int n) { return (uint64_t)next() * n >> 32; }
static float signed_unit(void) { return next() * 0x1p-31f - 1; }

static inline vi pick(vi m, vi a, vi b) { return (m & a) | (~m & b); }
static inline vf pickf(vi m, vf a, vf b) { return (vf)pick(m, (vi)a, (vi)b); }
static inline vi least(vi a, vi b) { vi r; EACH(i, L) r[i] = a[i] < b[i] ? a[i] : b[i]; return r; }
static inline vf root(vf a) { vf r; EACH(i, L) r[i] = sqrtf(a[i]); return r; }

static inline vf sigmoid(vf x) {
  vf zero = {0}, t = x * -1.44269504f;
  t = pickf(t > 80, zero + 80, pickf(t < -80, zero - 80, t));
  vf shifted = t + 12582912.f, f = t - (shifted - 12582912.f);
  vf p = 1 + f * (.69314718f + f * (.24022212f + f * (.05550327f + f * (.00967077f + f * .00134004f))));
  return 1 / (1 + (vf)((vi)p + ((vi)shifted << 23)));
}

/* Clockwise bearing in turns, in [0, 1). */
static inline vf bearing(vi ahead, vi right) {
  vf a = (vf)((vi)F(ahead) & 0x7fffffff), r = (vf)((vi)F(right) & 0x7fffffff);
  vi steep = r > a;
  vf q = pickf(steep, a, r) / pickf(steep, r, a), s = q * q;
  vf t = q * (.99997726f + s * (-.33262347f + s * (.19354346f + s * (-.11643287f + s * (.05265332f - s * .0117212f))))) * .15915494f;
  t = pickf(steep, .25f - t, t);
  t = pickf(ahead < 0, .5f - t, t);
  return pickf(right < 0, 1 - t, t);
}

/* Nearest food as one minimum over packed (distance, tie, position) keys. No food left senses (0, 0). */
static inline void sense(const vi *ahead, const vi *right, const vi *gone, vf *angle, vf *distance) {
  vi none = (vi){0} + INT32_MAX, best = none;
  EACH(f, FOOD) {
    vi order = pick(right[f] < 0, 64 - ahead[f], 192 + ahead[f]); /* falls as the bearing grows */
    vi tie = TIE == 0 ? order : TIE == 1 ? 255 - order : f << 7 | (ahead[f] + 64);
    vi key = (ahead[f] * ahead[f] + right[f] * right[f]) << 18 | tie << 7 | (right[f] + 64);
    best = least(best, key | (gone[f] & none));
  }
  vi r = (best & 127) - 64, tie = best >> 7 & 255, order = TIE == 1 ? 255 - tie : tie;
  vi a = TIE == 2 ? (tie & 127) - 64 : pick(r < 0, 64 - order, order - 192);
  *angle = pickf(best == none, (vf){0}, bearing(a, r));
  *distance = pickf(best == none, (vf){0}, root(F(best >> 18)) * (float)(1 / (SIDE * M_SQRT2)));
}

/* Lives one lifetime for L animats; counts food eaten and turns each way. */
static void live(const vf *genes, int cells[WORLDS][SIDE * SIDE], vi *eaten, vi *lefts, vi *rights) {
  vf w[GENES];
  memcpy(w, genes, sizeof w);
  for (int life = 0; life < WORLDS * LIVES; life++) {
    if (RESET) memcpy(w, genes, sizeof w);
    const int *world = cells[life / LIVES];
    vi x, y, heading, ahead[FOOD], right[FOOD], gone[FOOD] = {0};
    for (int i = 0; i < L; i++) {
      int cell = world[FOOD + below(SIDE * SIDE - FOOD)];
      x[i] = cell % SIDE, y[i] = cell / SIDE, heading[i] = below(4);
    }
    EACH(f, FOOD) {
      vi dx = world[f] % SIDE - x, dy = world[f] / SIDE - y, odd = (heading & 1) != 0, back = heading > 1;
      vi a = pick(odd, dx, dy), r = pick(odd, -dy, dx);
      ahead[f] = pick(back, -a, a), right[f] = pick(back, -r, r);
    }
    vf in[4] = {0};
    sense(ahead, right, gone, &in[0], &in[1]);
    for (int move = 0; move < MOVES; move++) {
      vf top[TOP], net[OUTS], now[2];
      EACH(h, TOP) {
        if (!HIDDEN) { top[h] = in[h]; continue; }
        vf sum = w[h * 5 + 4] * BIAS;
        EACH(i, 4) sum += w[h * 5 + i] * in[i];
        top[h] = sigmoid(sum);
      }
      EACH(o, OUTS) {
        net[o] = w[FIRST + o * (TOP + 1) + TOP] * BIAS;
        EACH(h, TOP) net[o] += w[FIRST + o * (TOP + 1) + h] * top[h];
      }
      vi high = net[0] > 0, low = net[1] > 0, advance = high & low, left = high & ~low, rightward = low & ~high;
      *lefts -= left, *rights -= rightward;
      EACH(f, FOOD) {
        vi a = ahead[f], r = right[f];
        ahead[f] = pick(rightward, r, pick(left, -r, a + advance));
        right[f] = pick(rightward, -a, pick(left, a, r));
        gone[f] |= (ahead[f] | right[f]) == 0;
      }
      sense(ahead, right, gone, &now[0], &now[1]);
#if LEARN
      vf delta[2], *predictor = w + FIRST + 2 * (TOP + 1);
      EACH(o, 2) { vf p = sigmoid(net[2 + o]); delta[o] = RATE * (now[o] - p) * p * (1 - p); }
      EACH(h, HIDDEN) {
        vf back = (delta[0] * predictor[h] + delta[1] * predictor[TOP + 1 + h]) * top[h] * (1 - top[h]);
        EACH(i, 4) w[h * 5 + i] += back * in[i];
        w[h * 5 + 4] += back;
      }
      EACH(o, 2) {
        EACH(h, TOP) predictor[o * (TOP + 1) + h] += delta[o] * top[h];
        predictor[o * (TOP + 1) + TOP] += delta[o];
      }
#endif
      in[0] = now[0], in[1] = now[1];
      in[2] = RAW ? sigmoid(net[0]) : ONES(high), in[3] = RAW ? sigmoid(net[1]) : ONES(low);
    }
    EACH(f, FOOD) *eaten -= gone[f];
  }
}

static int is_bias(int g) { return g < FIRST ? g % 5 == 4 : (g - FIRST) % (TOP + 1) == TOP; }
static int score[POP];
static int fitter_first(const void *a, const void *b) { return score[*(int *)b] - score[*(int *)a]; }

int main(int argc, char **argv) {
  if (argc < 3) return fputs("usage: forage REPLICATES GENERATIONS [SEED]\n", stderr), 2;
  int replicates = atoi(argv[1]), generations = atoi(argv[2]), seed = argc > 3 ? atoi(argv[3]) : 0;
  static float genome[POP][GENES], child[POP][GENES];
  clock_t start = clock();
  puts("replicate,generation,fitness_mean,fitness_best,one_way,left");
  for (int replicate = 0; replicate < replicates; replicate++) {
    rng = ((uint64_t)seed << 32 | replicate) * 0xd1342543de82ef95u;
    int cells[WORLDS][SIDE * SIDE] = {0}; /* a shuffle of the cells; the first FOOD hold food */
    for (int k = 0; k < WORLDS; k++)
      for (int i = 0; i < SIDE * SIDE; i++) { int j = below(i + 1); cells[k][i] = cells[k][j]; cells[k][j] = i; }
    for (int a = 0; a < POP; a++) for (int g = 0; g < GENES; g++) genome[a][g] = signed_unit();
    for (int generation = 0; generation < generations; generation++) {
      int order[POP], total = 0;
      float one_way[POP], left[POP]; /* shares of an animat's turns: its commoner way, and left */
      for (int base = 0; base < POP; base += L) {
        vf genes[GENES];
        vi eaten = {0}, lefts = {0}, rights = {0};
        for (int g = 0; g < GENES; g++) for (int i = 0; i < L; i++) genes[g][i] = genome[(base + i) % POP][g];
        live(genes, cells, &eaten, &lefts, &rights);
        for (int i = 0; i < L && base + i < POP; i++) {
          total += score[base + i] = eaten[i], order[base + i] = base + i;
          one_way[base + i] = fmaxf(lefts[i], rights[i]) / fmaxf(1, lefts[i] + rights[i]);
          left[base + i] = lefts[i] + rights[i] ? lefts[i] / (float)(lefts[i] + rights[i]) : .5f;
        }
      }
      qsort(order, POP, sizeof *order, fitter_first);
      printf("%d,%d,%.4f,%.4f,%.4f,%.4f\n", replicate, generation, total / (double)(POP * WORLDS * LIVES),
             score[order[0]] / (double)(WORLDS * LIVES), one_way[order[0]], left[order[0]]);
      for (int a = 0; a < POP; a++) {
        memcpy(child[a], genome[order[a % KEEP]], sizeof *child);
        char hit[GENES] = {0};
        for (int m = 0; m < MUTATIONS;) {
          int g = below(GENES);
          if (!hit[g] && (BIAS || !is_bias(g))) hit[g] = 1, child[a][g] += signed_unit(), m++;
        }
      }
      memcpy(genome, child, sizeof genome);
    }
  }
  double seconds = (clock() - start) / (double)CLOCKS_PER_SEC;
  fprintf(stderr, "%.4g moves/s\n", (double)replicates * generations * POP * WORLDS * LIVES * MOVES / seconds);
}
