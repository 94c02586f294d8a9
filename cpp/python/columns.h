// Python's columns as the runtime's, and back, without copies.
#pragma once

#include <vector>

#include "python/arrays.h"
#include "runtime/arena.h"
#include "runtime/moves.h"

namespace fullpass {

// What Python calls a column's type. `layout_of` in _columns/plan.py makes the tuple.
struct Layout {
  nb::object type;
  nb::object descr;  // NumPy's dtype of the values, or None for text.

  static Layout of(nb::handle tuple) { return {tuple[0], tuple[1]}; }
  PyArray_Descr* numpy() const { return reinterpret_cast<PyArray_Descr*>(descr.ptr()); }
};

// The Python arrays into which columns point. It must be destroyed with the GIL.
class Arrays {
 public:
  // Results may also point into `constants`, of which they then are read-only views.
  explicit Arrays(Arena& arena, const Arrays* constants = nullptr) : arena_(arena), constants_(constants) {}

  Column borrow(nb::handle column, Layout* layout = nullptr);
  const int64_t* borrow_integers(nb::handle array, size_t& size);
  nb::object to_python(const Column& column, const Layout& layout);
  // Prepares for `to_python`, which does so itself unless these are another's constants.
  void index();

 private:
  struct Held {
    const char *start, *stop;
    const char* reach;  // The farthest `stop` of this and all earlier ones, as arrays may overlap.
    nb::object array;
  };

  PyArrayObject* hold(nb::handle array, PyArray_Descr* dtype = nullptr);
  PyArrayObject* find(const char* start, size_t nbytes) const;
  nb::object wrap(const void* values, PyArray_Descr* dtype, size_t size, bool pairs = false);

  Arena& arena_;
  const Arrays* constants_;
  std::vector<Held> held_;
  bool indexed_ = true;
  std::vector<nb::object> owners_;  // Of the arena's buffers that Python has taken over.
};

// Some rows of a block's columns. Python gives (columns, start, stop).
struct Span {
  explicit Span(nb::handle span) : columns(nb::cast<nb::dict>(span[0])), start(nb::cast<size_t>(span[1])), stop(nb::cast<size_t>(span[2])) {}

  Column cut(Arena& arena, const Column& x) const {
    if (start > stop || stop > x.rows) throw std::out_of_range("no such row");
    return stop - start == x.rows ? x : slice(arena, x, start, stop);
  }

  nb::dict columns;
  size_t start, stop;
};

// An array of values that lie in the memory of `base`.
nb::object view_of(nb::handle base, const void* values, PyArray_Descr* dtype, int rank, const npy_intp* shape, bool writeable);

// A new array with a copy of the values.
nb::object copy_to_numpy(const void* values, PyArray_Descr* dtype, int rank, const npy_intp* shape);

}  // namespace fullpass
