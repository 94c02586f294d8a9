// Passing buffers between NumPy and the kernels, without copies.
#pragma once

#include <nanobind/nanobind.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL fullpass_numpy
#ifndef FULLPASS_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include <optional>

#include "runtime/bytes.h"

namespace fullpass {

namespace nb = nanobind;

// A contiguous Python buffer, held for as long as this lives.
class Borrowed {
 public:
  Borrowed(nb::handle source, size_t item_size) {
    // NumPy's buffer protocol is slow for a single row, and refuses dates.
    auto* array = reinterpret_cast<PyArrayObject*>(source.ptr());
    if (PyArray_Check(source.ptr()) && PyArray_IS_C_CONTIGUOUS(array)) {
      array_ = nb::borrow(source);
      view_.buf = PyArray_DATA(array), view_.ndim = PyArray_NDIM(array);
      view_.itemsize = PyArray_ITEMSIZE(array), view_.len = PyArray_NBYTES(array);
    } else if (PyObject_GetBuffer(source.ptr(), &view_, PyBUF_C_CONTIGUOUS)) {
      throw nb::python_error();
    }
    if (item_size && static_cast<size_t>(view_.itemsize) != item_size) {
      PyBuffer_Release(&view_);
      throw nb::type_error("the buffer's items have the wrong size");
    }
  }
  Borrowed(const Borrowed&) = delete;
  ~Borrowed() { PyBuffer_Release(&view_); }

  template <class T>
  const T* as() const { return static_cast<const T*>(view_.buf); }
  Bytes bytes() const { return {as<char>(), static_cast<size_t>(view_.len)}; }
  size_t size() const { return static_cast<size_t>(view_.len) / item_size(); }
  size_t item_size() const { return static_cast<size_t>(view_.itemsize); }
  int rank() const { return view_.ndim; }

 private:
  nb::object array_;
  Py_buffer view_{};
};

inline nb::object checked(PyObject* made) {
  if (!made) throw nb::python_error();
  return nb::steal(made);
}

// A `Strings` of _columns/strings.py, whose invariants are trusted.
class BorrowedStrings {
 public:
  explicit BorrowedStrings(nb::handle strings)
      : data_(strings.attr("data"), 1), bounds_(strings.attr("bounds"), 8) {
    const size_t stride = static_cast<size_t>(bounds_.rank());
    view = {data_.bytes(), bounds_.as<int64_t>(), stride, nullptr,
            stride == 1 ? bounds_.size() - 1 : bounds_.size() / 2};
    if (const nb::object codes = strings.attr("codes"); !codes.is_none()) {
      view.codes = codes_.emplace(codes, 8).as<int64_t>();
      view.size = codes_->size();
    }
  }

 private:
  Borrowed data_, bounds_;
  std::optional<Borrowed> codes_;

 public:
  StringsView view;
};

// Runs `work` without the GIL, unless it is so little that getting the GIL back would cost more.
template <class Work>
auto unlocked(size_t amount, Work&& work) {
  std::optional<nb::gil_scoped_release> released;
  if (amount >= 2048) released.emplace();
  return work();
}

template <class T>
nb::object to_numpy_as(int type, Buffer<T>& buffer) {
  const auto size = static_cast<npy_intp>(buffer.size());
  T* data = buffer.release();
  nb::capsule owner(data, recycler::release);
  nb::object array = checked(PyArray_SimpleNewFromData(1, &size, type, data));
  PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()), owner.release().ptr());
  return array;
}

inline nb::object to_numpy(Buffer<int64_t>& buffer) { return to_numpy_as(NPY_INT64, buffer); }
inline nb::object to_numpy(Buffer<float>& buffer) { return to_numpy_as(NPY_FLOAT32, buffer); }
inline nb::object to_numpy(Buffer<double>& buffer) { return to_numpy_as(NPY_FLOAT64, buffer); }
inline nb::object to_numpy(Buffer<char>& buffer) { return to_numpy_as(NPY_UINT8, buffer); }
inline nb::object to_mask(Buffer<uint8_t>& buffer) { return to_numpy_as(NPY_BOOL, buffer); }
inline nb::tuple to_numpy(StringsBuilder& strings) {
  return nb::make_tuple(to_numpy(strings.data), to_numpy(strings.offsets));
}

void bind_accumulators(nb::module_& module);
void bind_buffers(nb::module_& module);
void bind_elements(nb::module_& module);
void bind_graphs(nb::module_& module);
void bind_history(nb::module_& module);
void bind_moves(nb::module_& module);
void bind_parquet(nb::module_& module);
void bind_plans(nb::module_& module);
void bind_random(nb::module_& module);
void bind_records(nb::module_& module);
void bind_rows(nb::module_& module);
void bind_strings(nb::module_& module);
void bind_writing(nb::module_& module);

}  // namespace fullpass
