// Tabulating taps. Doing it in every call leaves nothing to upload, or to keep alive for a graph.

__device__ void add_weights(const Axis& axis, const Table& table, double* totals) {
  FOR_EACH_ITEM(item, axis.antialias ? axis.output * WARP : 0) {
    const Index o = item / WARP;
    const Reach reach = axis.reach(false, o);
    double total = 0;
    for (Index tap = item % WARP; tap < reach.count; tap += WARP)
      total += axis.weight(o, reach[tap]);
    total = sum_lanes(total);
    if (item % WARP == 0) totals[table.first_total + o] = total;
  }
}

// Each antialiased output's sum of weights, by a warp.
extern "C" __global__ void total_weights(Axis z, Axis y, Axis x, Table z_table, Table y_table,
                                         Table x_table, double* totals) {
  add_weights(z, z_table, totals);
  add_weights(y, y_table, totals);
  add_weights(x, x_table, totals);
}

__device__ void tabulate(const double* totals, const Axis& axis, const Table& table,
                         bool transposed, Reach* reaches, Real* weights) {
  FOR_EACH_ITEM(item, table.copied ? 0 : table.results * max(table.taps, Index(1))) {
    const Index result = item % table.results, tap = item / table.results;
    Reach reach = axis.reach(transposed, result);
    if (table.taps > 0) reach.count = min(reach.count, table.taps);
    if (tap == 0) reaches[table.first_reach + result] = reach;
    if (table.taps == 0 || tap >= reach.count) continue;
    const Index o = transposed ? reach[tap] : result, i = transposed ? result : reach[tap];
    const double total = axis.antialias ? totals[table.first_total + o] : 1;
    weights[table.weight_at(result, tap)] = Real(axis.weight(o, i) / total);
  }
}

extern "C" __global__ void tabulate_taps(const double* totals, Axis z, Axis y, Axis x,
                                         Table z_table, Table y_table, Table x_table,
                                         bool transposed, Reach* reaches, Real* weights) {
  tabulate(totals, z, z_table, transposed, reaches, weights);
  tabulate(totals, y, y_table, transposed, reaches, weights);
  tabulate(totals, x, x_table, transposed, reaches, weights);
}
