// Slicing, taking and joining all columns of a block in one call, so that threads rarely pass the GIL around.
#include "runtime/moves.h"

#include "python/columns.h"

namespace fullpass {
namespace {

void check_positions(const int64_t* index, size_t count, size_t rows) {
  uint64_t signs = 0;
  for (size_t i = 0; i < count; ++i) signs |= static_cast<uint64_t>(index[i]) | (rows - 1 - static_cast<uint64_t>(index[i]));
  if (signs >> 63) throw std::out_of_range("no such row");
}

nb::dict slice_columns(nb::handle given) {
  const Span span(given);
  Arena arena;
  nb::dict out;
  for (const auto& [key, column] : span.columns) {
    Arrays arrays(arena);
    Layout layout;
    const Column x = span.cut(arena, arrays.borrow(column, &layout));
    out[key] = arrays.to_python(x, layout);
    arena.sweep();
  }
  return out;
}

// `take` of the parts' `concat`, without that copy. It is for wide rows of numbers, and refuses others.
std::optional<Column> take_wide_rows(Arena& arena, const Column* parts, size_t count, const int64_t* index, size_t picked) {
  const size_t width = parts->rows ? parts->size / parts->rows : 0, nbytes = width * item_size(parts->dtype);
  const auto is_alike = [&](const Column& x) {
    return !x.valid && x.dtype == parts->dtype && x.depth == 1 && !x.levels->offsets && size_t(x.levels->size) == width;
  };
  if (nbytes < 64 || !std::all_of(parts, parts + count, is_alike)) return {};
  const int64_t* firsts = offsets_from(arena, count, [&](size_t p) { return parts[p].rows; });
  check_positions(index, picked, firsts[count]);
  char* data = arena.allocate<char>(picked * nbytes);
  for (size_t i = 0; i < picked; ++i) {
    const size_t p = std::upper_bound(firsts, firsts + count, index[i]) - firsts - 1;
    std::memcpy(data + i * nbytes, parts[p].data + (index[i] - firsts[p]) * nbytes, nbytes);
  }
  return nest(arena, number_column(parts->dtype, data, picked * width), *parts->levels, picked);
}

nb::dict join_columns(const nb::list& blocks, nb::handle positions) {
  Arena arena;
  Arrays arrays(arena);
  std::vector<Span> spans;
  for (nb::handle block : blocks) spans.emplace_back(block);
  const nb::dict& first = spans.at(0).columns;
  const size_t count = blocks.size();
  size_t picked = 0, work = 0;
  const int64_t* index = positions.is_none() ? nullptr : arrays.borrow_integers(positions, picked);
  std::vector<Layout> layouts;
  std::vector<Column> parts, results;
  for (const auto& [key, _] : first) {
    Layout* layout = &layouts.emplace_back();
    for (const Span& span : spans) {
      const Column whole = arrays.borrow(nb::object(span.columns[key]), std::exchange(layout, nullptr));
      const Column& part = parts.emplace_back(span.cut(arena, whole));
      arena.retain(part);
      work += count > 1 ? part.size : picked * (part.size / std::max<size_t>(part.rows, 1) + 1);
    }
  }
  unlocked(work / 16, [&] {
    size_t checked_rows = SIZE_MAX;
    for (size_t at = 0; at < parts.size(); at += count) {
      if (const auto wide = index && count > 1 ? take_wide_rows(arena, &parts[at], count, index, picked) : std::nullopt) {
        arena.retain(results.emplace_back(*wide));
        continue;
      }
      Column x = count > 1 ? concat(arena, &parts[at], count) : parts[at];
      if (index && x.rows != checked_rows) check_positions(index, picked, checked_rows = x.rows);
      arena.retain(results.emplace_back(index ? take(arena, x, index, picked) : x));
      arena.sweep();
    }
  });
  nb::dict out;
  size_t number = 0;
  for (const auto& [key, _] : first) out[key] = arrays.to_python(results[number], layouts[number]), ++number;
  return out;
}

nb::object mark_nulls(nb::handle column) {
  Arena arena;
  Arrays arrays(arena);
  Layout layout;
  Column x = arrays.borrow(column, &layout);
  if (x.valid) unlocked(x.size / 16, [&] { set_nulls(arena, x, x.valid); });
  return arrays.to_python(x, layout);
}

// The rows as the entries of `rows` lists: those of `offsets`, or else lists of one size.
nb::dict nest_columns(nb::handle given, const nb::dict& types, nb::handle offsets, size_t rows) {
  const Span span(given);
  Arena arena;
  nb::dict out;
  for (const auto& [key, column] : span.columns) {
    Arrays arrays(arena);
    Layout layout;
    const Column x = span.cut(arena, arrays.borrow(column, &layout));
    size_t size = rows + 1;
    const Level level{offsets.is_none() ? nullptr : arrays.borrow_integers(offsets, size), static_cast<int64_t>(rows ? x.rows / rows : 0)};
    expect(size == rows + 1, "the offsets are not those of so many lists");
    out[key] = arrays.to_python(nest(arena, x, level, rows), {types[key], layout.descr});
  }
  return out;
}

}  // namespace

void bind_moves(nb::module_& module) {
  module.def("slice_columns", &slice_columns);
  module.def("join_columns", &join_columns, nb::arg(), nb::arg().none());
  module.def("mark_nulls", &mark_nulls);
  module.def("nest_columns", &nest_columns, nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
}

}  // namespace fullpass
