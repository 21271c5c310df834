// What one request of a warp costs in global or shared memory.
#pragma once

#include <algorithm>
#include <cstdint>

#include "launch.h"

constexpr int SECTOR_BYTES = 32;
constexpr int BANKS = 32, BANK_BYTES = 4;
constexpr int WIDEST_ACCESS = 16;

// One instruction: each of `lanes` moves `width` bytes, a power of two, at a multiple of that.
struct Request {
  uint32_t lanes;
  int width;
  uintptr_t addresses[WARP];
};

// In sectors or in wavefronts.
struct Cost {
  int spent, fewest;
};

// Lists once each the units of `unit_bytes` in which the given lanes' accesses start.
inline int distinct_units(const Request& request, uint32_t lanes, int unit_bytes,
                          uintptr_t (&units)[WARP]) {
  int count = 0;
  for (int lane = 0; lane < WARP; ++lane) {
    if ((request.lanes & lanes) >> lane & 1) units[count++] = request.addresses[lane] / unit_bytes;
  }
  std::sort(units, units + count);
  return std::unique(units, units + count) - units;
}

inline Cost sectors(const Request& request) {
  uintptr_t units[WARP];
  const int bytes = distinct_units(request, ~0u, request.width, units) * request.width;
  return {distinct_units(request, ~0u, SECTOR_BYTES, units),
          (bytes + SECTOR_BYTES - 1) / SECTOR_BYTES};
}

// Accesses of 8 bytes go by half-warps, and those of 16 by quarter-warps. Each part takes as many
// wavefronts as it wants different words from any one bank.
inline Cost wavefronts(const Request& request) {
  const int unit_bytes = std::max(request.width, BANK_BYTES);
  const int abreast = BANKS * BANK_BYTES / unit_bytes;
  Cost cost{};
  for (int first = 0; first < WARP; first += abreast) {
    uintptr_t units[WARP];
    const int count = distinct_units(request, ~0u >> (WARP - abreast) << first, unit_bytes, units);
    int queues[BANKS] = {};
    for (int i = 0; i < count; ++i) ++queues[units[i] % abreast];
    cost.spent += *std::max_element(queues, queues + BANKS);
    cost.fewest += count > 0;
  }
  return cost;
}
