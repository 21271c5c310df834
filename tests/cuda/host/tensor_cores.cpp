// ldmatrix and mma.sync, from the PTX manual's formulas for the elements that each lane holds.
#include <math.h>
#include <string.h>

#include "launch.h"
#include "runner.h"

namespace {

struct Offer {
  unsigned short halves[12];
  int instruction;
};

enum Instruction { LDMATRIX, MMA };

// A lane may make its next offer while others still read this one, so each has two in turn.
Offer offers[2][MAX_THREADS];
unsigned turns[MAX_THREADS / WARP];

// Waits for the whole warp, and gives all its lanes' offers.
const Offer* exchange(const Offer& own) {
  unsigned& turn = turns[now.thread / WARP];
  const unsigned before = turn;
  offers[before % 2][now.thread] = own;
  if (runner::ballot(~0u, true) != ~0u)
    fail(nullptr, -1, "divergence: tensor cores need a whole warp");
  turn = before + 1;
  const Offer* all = offers[before % 2] + now.thread / WARP * WARP;
  if (all->instruction != own.instruction)
    fail(nullptr, -1, "divergence: lanes differ in instruction");
  return all;
}

// Tensor cores do not round their sums to the nearest.
float toward_zero(double value) {
  const float nearest = value;
  return fabs(nearest) > fabs(value) ? nextafterf(nearest, 0) : nearest;
}

}  // namespace

void runner::ldmatrix_x4(const unsigned (&row)[4], unsigned (&registers)[4]) {
  Offer own{{}, LDMATRIX};
  memcpy(own.halves, row, sizeof row);
  const Offer* all = exchange(own);
  // Lanes 8j to 8j + 7 gave the rows of matrix j. Each four lanes receive one row.
  for (int j = 0; j < 4; ++j) {
    memcpy(&registers[j], all[8 * j + lane() / 4].halves + 2 * (lane() % 4), 4);
  }
}

void runner::mma_m16n8k16(const unsigned (&a)[4], const unsigned (&b)[2], float (&c)[4]) {
  Offer own{{}, MMA};
  memcpy(own.halves, a, sizeof a);
  memcpy(own.halves + 8, b, sizeof b);
  const Offer* all = exchange(own);

  // This lane's sums need two rows of A, which its own group holds, and two columns of B.
  const int group = lane() >> 2, place = lane() % 4;
  float rows[2][16], columns[2][16];
  for (int other = 0; other < 4; ++other) {
    for (int i = 0; i < 8; ++i) {
      const bool lower = !(i < 2 || (i >= 4 && i < 6));
      const int column = other * 2 + (i & 1) + (i < 4 ? 0 : 8);
      rows[lower][column] = half_value(all[4 * group + other].halves[i]);
    }
    for (int i = 0; i < 4; ++i) {
      const int row = other * 2 + (i & 1) + (i < 2 ? 0 : 8);
      for (int n = 0; n < 2; ++n) {
        columns[n][row] = half_value(all[4 * (place * 2 + n) + other].halves[8 + i]);
      }
    }
  }
  for (int i = 0; i < 4; ++i) {
    double sum = c[i];
    for (int k = 0; k < 16; ++k) sum += double(rows[i >= 2][k]) * columns[i & 1][k];
    c[i] = toward_zero(sum);
  }
}
