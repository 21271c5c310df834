// What the direct convolution kernels share.

using Real = SumType<T>;

// How the planes of a result, the targets, draw on those of an operand, the sources. In the tiled
// kernels a target is a block of channels.
struct Groups {
  Divisor number, targets;  // how many groups there are, and targets in each
  Index sources;            // in each group

  struct Target {
    Index first_source;  // a plane of the operand
    Index group, channel;
  };

  __device__ Target find(Index plane) const {
    const Index within_group = targets.peel(plane), first_source = plane * sources;
    const Index group = number.peel(plane);
    return {first_source, group, group * targets.value + within_group};
  }
};

// The steps between weights, in the order in which they were packed.
struct Packing {
  Index group, target, source, tap;

  __device__ Index first_of(const Groups& groups, const Groups::Target& found) const {
    return found.group * group + (found.channel - found.group * groups.targets.value) * target;
  }
};

// A thread's share of a weight gradient: a few taps of one filter on one channel, over the items
// `first`, `first + step` and so on. The first is (split, member of the team).
struct Task {
  Index filter, channel, piece, first, step;
};

// The steps between the weights of a partial gradient. A task's filters are a block.
struct Steps {
  Index block, filter, channel, tap;
};

// Each split of the outputs leaves a partial gradient of its own, so no atomics are needed.
//
// A `team` shares a task, with its threads on neighbouring pixels. It is a warp, or a power of two
// less, or one thread if the channels are last. Neighbouring teams take the channels that are
// `abreast`, and then neighbouring filters.
struct Tasks {
  Divisor team, abreast, filters, rounds, pieces;  // There are abreast * rounds channels.
  Steps steps;
  Index splits, weights, threads;

  __device__ Real* part_of(Real* parts, const Task& task) const {
    const Index within = task.filter * steps.block + task.channel * steps.channel;
    return start_of(parts, team.quotient(task.first), weights) + within;
  }

  __device__ Task find(Index rest) const {
    const Index member = team.peel(rest);
    Task task;
    // A task's pieces read the same elements, so they are neighbours unless channels must be.
    if (team.value == WARP) task.piece = pieces.peel(rest);
    task.channel = abreast.peel(rest);
    task.filter = filters.peel(rest);
    task.channel += rounds.peel(rest) * abreast.value;
    if (team.value < WARP) task.piece = pieces.peel(rest);
    task.first = rest * team.value + member, task.step = splits * team.value;
    return task;
  }

  // Totals each of N values over a team, and hands it to one member's store(number, total). Members
  // swap half of what they hold at each step, which takes one shuffle per value in place of five.
  // The whole warp must call it, unless each thread is a team.
  template <int N, class Store>
  __device__ __forceinline__ void total(const Task& task, const Real (&values)[N],
                                        Store store) const {
    const int members = team.value, member = task.first & (members - 1);
#pragma unroll
    for (int first = 0; first < N; first += WARP) {
      Real held[WARP];
#pragma unroll
      for (int v = 0; v < WARP; ++v) held[v] = first + v < N ? values[first + v] : 0;
#pragma unroll
      for (int step = 0; step < 5; ++step) {
        const int apart = 1 << step;
        if (apart >= members) break;
        const bool upper = member & apart;
#pragma unroll
        for (int v = 0; v < WARP; ++v) {
          if (v % (2 * apart) != 0 || first + v >= N) continue;
          const Real low = held[v], high = held[v + apart];
          held[v] = (upper ? high : low) + __shfl_xor_sync(ALL_LANES, upper ? low : high, apart);
        }
      }
#pragma unroll
      for (int v = 0; v < WARP; ++v) {
        const int number = first + v + member;
        if (first + v < N && (v & (members - 1)) == 0 && number < N) store(number, held[v]);
      }
    }
  }
};
