// A block's arrays as the values of its rows, so that yielding batches runs no Python for each column.
#include <unordered_set>

#include "python/columns.h"

namespace fullpass {
namespace {

constexpr size_t kMostRows = 1024;  // With more, it takes less memory to slice them one by one.

PyArrayObject* as_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

// Arrays overlap only if they have the same owner.
PyObject* owner_of(nb::handle array) {
  PyObject* base = PyArray_BASE(as_array(array));
  return base ? base : array.ptr();
}

// Whether each row is an array of numbers, in which nothing has to stand in for a null.
bool has_plain_rows(const Column& x, const Layout& layout) {
  if (layout.descr.is_none() || !x.depth || x.depth > 8 || x.rows > kMostRows) return false;
  const char kind = layout.numpy()->kind;
  const bool fixed = std::none_of(x.levels + 1, x.levels + x.depth, [](const Level& level) { return level.offsets; });
  return fixed && (kind == 'f' || (std::strchr("biu", kind) && !x.valid));
}

// Views of `values`, in which `x` lies.
nb::object slice_rows(const Column& x, nb::handle values) {
  PyArray_Descr* dtype = PyArray_DESCR(as_array(values));
  npy_intp shape[8];
  for (size_t axis = 1; axis < x.depth; ++axis) shape[axis] = x.levels[axis].size;
  nb::object rows = checked(PyList_New(static_cast<Py_ssize_t>(x.rows)));
  for (size_t row = 0; row < x.rows; ++row) {
    shape[0] = x.levels[0].length(row);
    const char* first = x.data + x.start(row, x.depth) * item_size(x.dtype);
    PyList_SET_ITEM(rows.ptr(), row, view_of(values, first, dtype, x.depth, shape, true).release().ptr());
  }
  return rows;
}

// The rows of the columns that have plain ones, and the keys of the others. With `offsets`, a row is
// a batch of the span's rows. The user may change a row, so its values are copied if they are
// read-only or another column shares them.
nb::tuple split_rows(nb::handle given, nb::handle offsets) {
  struct Plain {
    nb::handle key;
    Column column;
    nb::object values;
  };
  const Span span(given);
  Arena arena;
  Arrays arrays(arena);
  size_t edges = 0;
  const Level batches{offsets.is_none() ? nullptr : arrays.borrow_integers(offsets, edges), 0};
  expect(!batches.offsets || (edges && batches.start(edges - 1) == int64_t(span.stop - span.start)), "the rows do not fill the lists");
  const nb::str values_name("values");
  std::vector<Plain> plain;
  std::unordered_set<PyObject*> owners;
  nb::dict rows;
  nb::list others;
  for (const auto& [key, column] : span.columns) {
    nb::object values = nb::getattr(column, values_name);
    if (PyArray_CheckExact(values.ptr()) && PyArray_ISCARRAY_RO(as_array(values))) {
      Layout layout;
      Column x = span.cut(arena, arrays.borrow(column, &layout));
      if (batches.offsets) x = nest(arena, x, batches, edges - 1);
      if (has_plain_rows(x, layout)) {
        plain.push_back({key, x, std::move(values)});
        continue;
      }
    }
    others.append(key);
    if (PyArray_Check(values.ptr())) owners.insert(owner_of(values));
  }
  for (auto& [key, x, values] : plain) {
    if (!PyArray_ISWRITEABLE(as_array(values)) || !owners.insert(owner_of(values)).second) {
      const auto size = static_cast<npy_intp>(x.size);
      values = copy_to_numpy(x.data, PyArray_DESCR(as_array(values)), 1, &size);
      x.data = PyArray_BYTES(as_array(values));
    }
    rows[key] = slice_rows(x, values);
  }
  return nb::make_tuple(rows, others);
}

}  // namespace

void bind_elements(nb::module_& module) { module.def("split_rows", &split_rows, nb::arg(), nb::arg().none()); }

}  // namespace fullpass
