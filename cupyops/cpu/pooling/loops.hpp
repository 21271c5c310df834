// The tables of vector loops for pooling.
#pragma once

#include "columns.hpp"
#include "lines.hpp"
#include "pixels.hpp"
#include "rows.hpp"
#include "simd/loops.hpp"
#include "squares.hpp"

namespace cupyops {

// The loops that take a tile through its passes. Their signatures leave out the lanes' type, so
// that one loop nest serves them all.
struct TileLoops {
  Element element;
  Index itemsize, lanes;
  void (*read)(const Rectangle&, Index rows, Index columns, char* to, Index to_pitch);
  void (*write)(Index rows, Index columns, const char* from, Index from_pitch, const Rectangle&);
  decltype(&cupyops::pool_lines<float>) pool_lines;
  decltype(&cupyops::pool_rows<float>) pool_rows;
  decltype(&cupyops::pool_columns<float>) pool_columns;  // these two need lanes of four bytes
  decltype(&cupyops::number<float>) number;
  decltype(&cupyops::divide<float>) divide;  // and this one floats
};

template <class T>
constexpr TileLoops tile_loops(Element element) {
  TileLoops loops = {element, sizeof(T), kLanes<T>};
  loops.read = [](const Rectangle& from, Index rows, Index columns, char* to, Index pitch) {
    read(from, rows, columns, (T*)to, pitch);
  };
  loops.write = [](Index rows, Index columns, const char* from, Index pitch, const Rectangle& to) {
    write(rows, columns, (const T*)from, pitch, to);
  };
  loops.pool_lines = pool_lines<T>, loops.pool_rows = pool_rows<T>;
  if constexpr (sizeof(T) >= 4) loops.pool_columns = pool_columns<T>, loops.number = number<T>;
  if constexpr (std::is_floating_point_v<T>) loops.divide = divide<T>;
  return loops;
}

template <class T>
struct PoolingLoops : Loops<T> {
  static constexpr bool kWide = sizeof(T) == 8;
  TileLoops real_tiles = tile_loops<T>(kWide ? Element::Double : Element::Float);
  TileLoops integer_tiles = tile_loops<Integer<T>>(kWide ? Element::Int64 : Element::Int32);
  TileLoops narrow_tiles[4] = {
      // by Element
      tile_loops<std::int8_t>(Element::Int8), tile_loops<std::uint8_t>(Element::UInt8),
      tile_loops<std::int16_t>(Element::Int16), tile_loops<std::uint16_t>(Element::UInt16)};

  LOOP(pool_pixels);
  LOOP(average_squares);
  LOOP(spread_squares);
};

}  // namespace cupyops
