// Staging the two factors of a product through shared memory, a step of DEPTH terms at a time.
//
// A block of four warps has a tile of ROWS by COLUMNS sums. Each warp has WARP_ROWS by 32 of them.
// If that leaves warps over, they take SLICES of each step's terms.

constexpr int THREADS = 4 * WARP, WARP_COLUMNS = 32;
constexpr int WARP_ROWS = ROWS * COLUMNS / (THREADS / WARP / SLICES) / WARP_COLUMNS;

// Elements move in chunks of 16 bytes, as bits. A warp takes four from each row at each step.
constexpr int PER_CHUNK = 16 / sizeof(T), PER_WORD = 4 / sizeof(T);
constexpr int WARP_CHUNKS = 4, CHUNKS = WARP_CHUNKS * SLICES, DEPTH = CHUNKS * PER_CHUNK;

struct alignas(16) Chunk {
  unsigned words[4];

  __device__ Bits get(int i) const { return words[i / PER_WORD] >> i % PER_WORD * 16; }
  // The chunk must have started as zeros.
  __device__ void set(int i, Bits bits) {
    words[i / PER_WORD] |= unsigned(bits) << i % PER_WORD * 16;
  }
};

// One step of a factor. Each row has its chunks in another order, so that the same chunk of eight
// rows covers every bank once.
template <int HEIGHT>
struct Panel {
  Chunk chunks[HEIGHT][CHUNKS];

  __device__ Chunk& at(unsigned row, unsigned chunk) {
    return chunks[row][chunk ^ (CHUNKS < 8 ? row / 2 % 4 : row % 8)];
  }
};

// What a warp reads at once, so that its addresses are neighbours. As in implicit.py.
enum Reading {
  VECTORS,      // whole chunks along the terms
  ALONG_TERMS,  // single elements along the terms
  IN_PAIRS,     // two terms of each of 16 rows, which lie two apart
  ALONG_ROWS,   // one term of each of 32 rows
};

// A thread's share of a panel, on its way there. It waits in registers while the last step is
// multiplied, which hides the wait for memory.
template <int HEIGHT>
struct Cargo {
  static constexpr int COUNT = HEIGHT * CHUNKS / THREADS;
  static constexpr int WIDEST_READ = DEPTH < WARP ? DEPTH : WARP;
  Chunk chunks[COUNT];

  // locate(row, term) gives an offset in the array, or a negative number for a zero.
  template <class Locate>
  __device__ __forceinline__ void fetch(int reading, const Bits* array, Locate locate) {
#pragma unroll
    for (int c = 0; c < COUNT; ++c) chunks[c] = {};
    const auto element = [&](Chunk& chunk, int i, unsigned row, unsigned term) {
      const int at = locate(row, term);
      chunk.set(i, at < 0 ? 0 : __ldg(array + at));
    };
    if (reading == VECTORS) {
      for_each_chunk<CHUNKS>([&](Chunk& chunk, unsigned row, unsigned number) {
        const int at = locate(row, number * PER_CHUNK);
        if (at >= 0) chunk = *reinterpret_cast<const Chunk*>(array + at);
      });
    } else if (reading == ALONG_TERMS) {
      for_each_element<WIDEST_READ>(element);
    } else if (reading == IN_PAIRS) {
      for_each_element<2>(element);
    } else {
      for_each_chunk<1>([&](Chunk& chunk, unsigned row, unsigned number) {
#pragma unroll
        for (int i = 0; i < PER_CHUNK; ++i) element(chunk, i, row, number * PER_CHUNK + i);
      });
    }
  }

  __device__ __forceinline__ void stow(int reading, Panel<HEIGHT>& panel) {
    const auto whole = [&](Chunk& chunk, unsigned row, unsigned number) {
      panel.at(row, number) = chunk;
    };
    const auto element = [&](Chunk& chunk, int i, unsigned row, unsigned term) {
      reinterpret_cast<Bits*>(&panel.at(row, term / PER_CHUNK))[term % PER_CHUNK] = chunk.get(i);
    };
    if (reading == VECTORS) {
      for_each_chunk<CHUNKS>(whole);
    } else if (reading == ALONG_TERMS) {
      for_each_element<WIDEST_READ>(element);
    } else if (reading == IN_PAIRS) {
      for_each_element<2>(element);
    } else {
      for_each_chunk<1>(whole);
    }
  }

  // Threads take RUN neighbours in a row, and then the next row. This is a thread's n-th turn.
  template <int RUN, class Visit>
  __device__ __forceinline__ static void take_turn(int n, Visit visit) {
    const unsigned thread = threadIdx.x % THREADS, before = n * (THREADS / RUN);
    visit(thread / RUN % HEIGHT + before % HEIGHT,
          thread % RUN + (thread / RUN / HEIGHT + before / HEIGHT) * RUN);
  }

  template <int RUN, class Visit>
  __device__ __forceinline__ void for_each_chunk(Visit visit) {
#pragma unroll
    for (int c = 0; c < COUNT; ++c) {
      take_turn<RUN>(c, [&](unsigned row, unsigned number) { visit(chunks[c], row, number); });
    }
  }

  template <int RUN, class Visit>
  __device__ __forceinline__ void for_each_element(Visit visit) {
#pragma unroll
    for (int e = 0; e < COUNT * PER_CHUNK; ++e) {
      take_turn<RUN>(e, [&](unsigned row, unsigned term) {
        visit(chunks[e / PER_CHUNK], e % PER_CHUNK, row, term);
      });
    }
  }
};
