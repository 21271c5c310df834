// How a warp shares out samples and their channels.
//
// In each round, every thread locates one sample. The warp is cut into teams, which then take
// their threads' samples one step at a time, and split the channels. So no geometry is found
// twice. With teams of one, threads lie across positions; with wider ones, across channels.
//
// A round's samples have seats, in the order of memory. If a query has one sample, the teams take
// neighbouring seats at each step. If it has several, it stays with one team, which adds them up.

constexpr int WARPS = 4;  // in a block, as in rounds.py

struct Teams {
  int size_bits;     // the threads of a team, as a power of two
  int row_bits;      // the seats of a query likewise: one, or one for each thread of its team
  int warp_queries;  // in a round
  Index band;        // the channels that one block takes

  __device__ int size() const { return 1 << size_bits; }
  __device__ int member() const { return threadIdx.x & (size() - 1); }

  // Visits the first channel of each of this block's bands.
  template <class Visit>
  __device__ void for_each_band(const Sampling& s, Visit visit) const {
    for (Index first = blockIdx.y * band; first < s.channels; first += gridDim.y * band) {
      visit(first);
    }
  }

  // Visits this thread's channels of a band, WIDTH at a time, with their places in the two arrays.
  template <int WIDTH, class Visit>
  __device__ void for_each_channel(const Sampling& s, const Sample& sample, Index first,
                                   Visit visit) const {
    const Index end = sample.result_at < 0 ? 0 : min(first + band, s.channels);
#pragma unroll 1
    for (Index c = first + member() * WIDTH; c < end; c += WIDTH << size_bits) {
      visit(c * s.input.channel, sample.result_at + c * s.result.channel);
    }
  }
};

// Where a warp's threads leave things for each other.
struct Shelf {
  using Piece = Run<unsigned, 4>;
  static constexpr int PIECES = (sizeof(Sample) + sizeof(Piece) - 1) / sizeof(Piece);

  Piece samples[PIECES][WARP];  // Cut up, so that neighbouring threads meet different banks.
  Point points[WARP];

  __device__ static Shelf& of_warp() {
    __shared__ Shelf shelves[WARPS];
    return shelves[threadIdx.x / WARP];
  }

  __device__ void put(int lane, const Sample& sample) {
    Piece pieces[PIECES] = {};
    memcpy(pieces, &sample, sizeof sample);
#pragma unroll
    for (int p = 0; p < PIECES; ++p) samples[p][lane] = pieces[p];
  }

  __device__ void get(int lane, Sample& sample) const {
    Piece pieces[PIECES];
#pragma unroll
    for (int p = 0; p < PIECES; ++p) pieces[p] = samples[p][lane];
    memcpy(&sample, pieces, sizeof sample);
  }
};

// The whole warp must call each of these methods that touches the shelf.
struct Round {
  const Sampling& s;
  const Teams& teams;
  Index first_query, first_sample;

  __device__ static int lane() { return threadIdx.x % WARP; }
  __device__ int team_count() const { return WARP >> teams.size_bits; }
  __device__ int query_count() const {
    return min(Index(teams.warp_queries), s.queries - first_query);
  }

  __device__ int own_seat() const {
    return teams.row_bits ? lane() : teams.member() * team_count() + (lane() >> teams.size_bits);
  }

  // The number within its query of the sample at a seat, or at a step.
  __device__ Index within(int seat) const {
    return first_sample + (seat & ((1 << teams.row_bits) - 1));
  }

  // Its number among all samples, or -1 if the seat is empty.
  __device__ Index number(int seat) const {
    const int row = seat >> teams.row_bits;
    if (row >= query_count() || within(seat) >= s.end_sample) return -1;
    return (first_query + row) * s.samples + within(seat);
  }

  // Deals the round's coordinates out in the order of memory. Visits each with its place there,
  // and on the shelf.
  template <class Visit>
  __device__ void for_each_coordinate(Visit visit) const {
#pragma unroll
    for (int turn = 0; turn < RANK; ++turn) {
      const unsigned coordinate = turn * WARP + lane();
      const int seat = coordinate / RANK, axis = coordinate % RANK;
      const Index sample = number(seat);
      if (sample >= 0) visit(sample * RANK + axis, Shelf::of_warp().points[seat].along[axis]);
    }
  }

  __device__ LocatedSample locate(const Untyped* positions, const Untyped* weights) const {
    __syncwarp();  // The last round is done with the shelf.
    if (!s.has_planar_positions) {
      for_each_coordinate([&](Index at, Real& shelved) {
        shelved = load_real(positions, s.has_wide_positions, at);
      });
      __syncwarp();
    }
    LocatedSample own = {};
    own.sample.result_at = -1;
    const int seat = own_seat();
    if (number(seat) < 0) return own;

    Index image = first_query + (seat >> teams.row_bits);
    const Index query = s.image_queries.peel(image);
    Point point;
    if (s.has_planar_positions) {
#pragma unroll
      for (int axis = 0; axis < RANK; ++axis) {
        const Index at = (image * RANK + axis) * s.image_queries.value + query;
        point.along[axis] = load_real(positions, s.has_wide_positions, at);
      }
    } else {
      point = Shelf::of_warp().points[seat];
    }
    own.locate(s, image, query, within(seat), point);
    if (weights) own.sample.modulation *= load_real(weights, s.has_wide_weights, number(seat));
    return own;
  }

  // Visits the sample of each thread of this team, with the step, which is that thread's `member`.
  template <class Visit>
  __device__ void for_each_step(Sample sample, Visit visit) const {
    const bool is_shared = teams.size() > 1;
    if (is_shared) {
      Shelf::of_warp().put(lane(), sample);
      __syncwarp();
    }
    const int steps = teams.row_bits ? min(Index(teams.size()), s.end_sample - first_sample)
                                     : ((query_count() << teams.size_bits) + WARP - 1) / WARP;
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      if (is_shared) Shelf::of_warp().get(lane() - teams.member() + step, sample);
      visit(sample, step);
    }
  }

  // Stores each thread's point where its sample's position lies in C order.
  __device__ void store(Point point, Untyped* points) const {
    Shelf::of_warp().points[own_seat()] = point;
    __syncwarp();
    for_each_coordinate(
        [&](Index at, Real shelved) { store_real(points, s.has_wide_positions, at, shelved); });
  }
};

template <class Visit>
__device__ void for_each_round(const Sampling& s, const Teams& teams, Visit visit) {
  const Index warp = Index(blockIdx.x) * WARPS + threadIdx.x / WARP;
  const Index stride = Index(gridDim.x) * WARPS * teams.warp_queries;
  for (Index query = warp * teams.warp_queries; query < s.queries; query += stride) {
    for (Index first = s.first_sample; first < s.end_sample; first += 1 << teams.row_bits) {
      visit(Round{s, teams, query, first});
    }
  }
}
