#include "python/columns.h"

#include <structmember.h>

#include "kernels/token_table.h"

namespace fullpass {
namespace {

// A member of a class with `__slots__`, reached without looking up its name.
struct Member {
  Member(PyTypeObject* type, const char* name) {
    const nb::object found = nb::getattr(reinterpret_cast<PyObject*>(type), name);
    expect(Py_IS_TYPE(found.ptr(), &PyMemberDescr_Type), "a member is not a slot");
    offset = reinterpret_cast<PyMemberDescrObject*>(found.ptr())->d_member->offset;
  }
  PyObject*& in(nb::handle object) const { return *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(object.ptr()) + offset); }

  Py_ssize_t offset;
};

// Looked up once, since a block has thousands of columns and each has a dozen parts.
struct Names {
  static PyTypeObject* import(const char* module, const char* name) {
    return reinterpret_cast<PyTypeObject*>(nb::object(nb::module_::import_(module).attr(name)).release().ptr());
  }
  PyTypeObject *column = import("fullpass._columns.column", "Column"),
               *strings = import("fullpass._columns.strings", "Strings");
  Member type{column, "type"}, values{column, "values"}, valid{column, "valid"}, offsets{column, "offsets"}, rows{column, "rows"},
      data{strings, "data"}, bounds{strings, "bounds"}, codes{strings, "codes"}, table{strings, "_table"};
  PyObject *levels = PyUnicode_InternFromString("levels"), *size = PyUnicode_InternFromString("size");
  PyArray_Descr *boolean = PyArray_DescrFromType(NPY_BOOL), *byte = PyArray_DescrFromType(NPY_UINT8),
                *integer = PyArray_DescrFromType(NPY_INT64);
};

const Names& names() {
  static const Names* known = nullptr;  // The GIL guards it. A static's own lock could deadlock with that.
  if (!known) known = new Names;
  return *known;
}

PyArrayObject* as_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }
nb::object get(nb::handle object, PyObject* name) { return checked(PyObject_GetAttr(object.ptr(), name)); }
nb::object get(nb::handle object, Member member) {
  expect(member.in(object), "a column lacks a part");
  return nb::borrow(member.in(object));
}

// An instance with these members, at a fraction of the cost of calling its class.
nb::object make(PyTypeObject* type, std::initializer_list<std::pair<Member, nb::handle>> members) {
  nb::object made = checked(type->tp_alloc(type, 0));
  for (const auto& [member, value] : members) member.in(made) = value.inc_ref().ptr();
  return made;
}

// Times are integers, and so are the addresses of objects, which can only be moved.
Dtype dtype_of(PyArray_Descr* descr) {
  const int width = __builtin_ctz(static_cast<unsigned>(PyDataType_ELSIZE(descr)) | 16);
  expect(width < 4 && std::strchr("biufMmO", descr->kind), "an array's dtype is not supported");
  return Dtype(descr->kind == 'b' ? 0 : width + (descr->kind == 'f' ? 8 : descr->kind == 'u' ? 5 : 1));
}

}  // namespace

nb::object view_of(nb::handle base, const void* values, PyArray_Descr* dtype, int rank, const npy_intp* shape, bool writeable) {
  Py_INCREF(dtype);
  nb::object array = checked(PyArray_NewFromDescr(&PyArray_Type, dtype, rank, shape, nullptr, const_cast<void*>(values),
                                                  writeable ? NPY_ARRAY_CARRAY : NPY_ARRAY_CARRAY_RO, nullptr));
  if (PyArray_SetBaseObject(as_array(array), base.inc_ref().ptr())) throw nb::python_error();
  return array;
}

nb::object copy_to_numpy(const void* values, PyArray_Descr* dtype, int rank, const npy_intp* shape) {
  Py_INCREF(dtype);
  nb::object array = checked(PyArray_NewFromDescr(&PyArray_Type, dtype, rank, shape, nullptr, nullptr, 0, nullptr));
  std::copy_n(static_cast<const char*>(values), PyArray_NBYTES(as_array(array)), PyArray_BYTES(as_array(array)));
  if (dtype->type_num == NPY_OBJECT) {
    std::for_each_n(static_cast<PyObject* const*>(values), PyArray_SIZE(as_array(array)), Py_IncRef);
  }
  return array;
}

PyArrayObject* Arrays::hold(nb::handle source, PyArray_Descr* dtype) {
  PyArrayObject* array = as_array(source);
  const bool usable = PyArray_CheckExact(source.ptr()) && PyArray_ISCARRAY_RO(array) && (!dtype || dtype == PyArray_DESCR(array));
  if (!usable) Py_XINCREF(dtype);
  nb::object held = usable ? nb::borrow(source) : checked(PyArray_FromAny(source.ptr(), dtype, 0, 0, NPY_ARRAY_CARRAY_RO, nullptr));
  array = as_array(held);
  held_.push_back({PyArray_BYTES(array), PyArray_BYTES(array) + PyArray_NBYTES(array), nullptr, std::move(held)});
  indexed_ = false;
  return array;
}

const int64_t* Arrays::borrow_integers(nb::handle source, size_t& size) {
  PyArrayObject* array = hold(source, names().integer);
  size = static_cast<size_t>(PyArray_SIZE(array));
  return static_cast<const int64_t*>(PyArray_DATA(array));
}

Column Arrays::borrow(nb::handle column, Layout* layout) {
  const Names& name = names();
  if (!Py_IS_TYPE(column.ptr(), name.column)) throw nb::type_error("a column was expected");
  const nb::object values = get(column, name.values), valid = get(column, name.valid), offsets = get(column, name.offsets);
  Column x;
  nb::handle descr = Py_None;
  if (Py_TYPE(values.ptr()) == name.strings) {
    PyArrayObject *data = hold(get(values, name.data), name.byte), *bounds = hold(get(values, name.bounds), name.integer);
    const size_t stride = PyArray_NDIM(bounds), entries = PyArray_DIM(bounds, 0) - (stride == 1);
    x = text_column({Bytes(PyArray_BYTES(data), PyArray_SIZE(data)), static_cast<int64_t*>(PyArray_DATA(bounds)), stride, nullptr, entries});
    if (const nb::object codes = get(values, name.codes); !codes.is_none()) x.codes = borrow_integers(codes, x.size);
    if (const nb::object table = get(values, name.table); !table.is_none()) {
      x.table = nb::cast<const TokenTable*>(owners_.emplace_back(table));
    }
  } else {
    PyArrayObject* array = hold(values);
    descr = reinterpret_cast<PyObject*>(PyArray_DESCR(array));
    x = number_column(dtype_of(PyArray_DESCR(array)), PyArray_DATA(array), PyArray_SIZE(array));
  }
  if (!valid.is_none()) {
    PyArrayObject* mask = hold(valid, name.boolean);
    expect(static_cast<size_t>(PyArray_SIZE(mask)) == x.size, "a mask has another size than its values");
    x.valid = static_cast<const bool*>(PyArray_DATA(mask));
  }
  size_t lists = x.rows = nb::cast<size_t>(get(column, name.rows));
  x.depth = static_cast<uint8_t>(nb::len(offsets));
  Level* levels = arena_.allocate_for_run<Level>(x.depth);
  for (size_t axis = 0; axis < x.depth; lists = levels[axis++].start(lists)) {
    if (const nb::object own = offsets[axis]; own.is_none()) {
      levels[axis] = {nullptr, nb::cast<int64_t>(get(get(get(column, name.type), name.levels)[axis], name.size))};
    } else {
      size_t size;
      levels[axis] = {borrow_integers(own, size), 0};
      expect(size == lists + 1, "offsets do not suit their lists");
    }
  }
  expect(lists == x.size, "values do not fill their lists");
  x.levels = levels;
  if (layout) *layout = {get(column, name.type), nb::borrow(descr)};
  return x;
}

void Arrays::index() {
  std::sort(held_.begin(), held_.end(), [](const Held& a, const Held& b) { return std::less<>()(a.start, b.start); });
  const char* reach = nullptr;
  for (Held& held : held_) held.reach = reach = std::max(reach, held.stop, std::less<>());
  indexed_ = true;
}

PyArrayObject* Arrays::find(const char* start, size_t nbytes) const {
  constexpr std::less_equal<> not_after;
  auto at = std::partition_point(held_.begin(), held_.end(), [&](const Held& held) { return not_after(held.start, start); });
  PyArrayObject* found = nullptr;
  while (at != held_.begin() && not_after(start + nbytes, (--at)->reach)) {
    if (!not_after(start + nbytes, at->stop)) continue;
    found = as_array(at->array);
    if (!PyArray_ISWRITEABLE(found)) break;  // Whoever marked the memory as shared has the last word.
  }
  return found;
}

nb::object Arrays::wrap(const void* values, PyArray_Descr* dtype, size_t size, bool pairs) {
  const npy_intp shape[] = {static_cast<npy_intp>(size), 2};
  const int rank = 1 + pairs;
  const auto* start = static_cast<const char*>(values);
  const size_t nbytes = size * rank * PyDataType_ELSIZE(dtype);
  if (!nbytes || dtype->type_num == NPY_OBJECT) return copy_to_numpy(values, dtype, rank, shape);
  if (auto* large = arena_.find(values)) {
    if (!large->second.owner) {
      // All views share one array as their base, by which Python tells that they overlap.
      const nb::capsule memory(large->first, recycler::release);
      large->second.owner = Py_None;
      const auto whole = static_cast<npy_intp>(large->second.nbytes);
      large->second.owner = owners_.emplace_back(view_of(memory, large->first, names().byte, 1, &whole, true)).ptr();
    }
    return view_of(static_cast<PyObject*>(large->second.owner), values, dtype, rank, shape, true);
  }
  if (PyArrayObject* source = constants_ ? constants_->find(start, nbytes) : nullptr) {
    return view_of(reinterpret_cast<PyObject*>(source), values, dtype, rank, shape, false);
  }
  if (PyArrayObject* source = find(start, nbytes)) {
    const nb::handle base = reinterpret_cast<PyObject*>(source);
    const bool same = PyArray_DESCR(source) == dtype && PyArray_NDIM(source) == rank && PyArray_DIM(source, 0) == *shape;
    return same ? nb::borrow(base) : view_of(base, values, dtype, rank, shape, PyArray_ISWRITEABLE(source));
  }
  return copy_to_numpy(values, dtype, rank, shape);
}

nb::object Arrays::to_python(const Column& x, const Layout& layout) {
  const Names& name = names();
  if (!indexed_) index();
  nb::object values;
  if (x.dtype == Dtype::kText) {
    values = make(name.strings, {{name.data, wrap(x.data, name.byte, x.nbytes)},
                                 {name.bounds, wrap(x.bounds, name.integer, x.entries + (x.stride == 1), x.stride == 2)},
                                 {name.codes, x.codes ? wrap(x.codes, name.integer, x.size) : nb::none()},
                                 {name.table, Py_None}});
  } else {
    expect(!layout.descr.is_none() && dtype_of(layout.numpy()) == x.dtype, "a result has another dtype than its type");
    values = wrap(x.data, layout.numpy(), x.size);
  }
  const nb::object offsets = checked(PyTuple_New(x.depth));
  for (size_t axis = 0; axis < x.depth; ++axis) {
    const int64_t* own = x.levels[axis].offsets;
    PyTuple_SET_ITEM(offsets.ptr(), axis, (own ? wrap(own, name.integer, x.count(axis) + 1) : nb::none()).release().ptr());
  }
  return make(name.column, {{name.type, layout.type},
                            {name.values, values},
                            {name.valid, x.valid ? wrap(x.valid, name.boolean, x.size) : nb::none()},
                            {name.offsets, offsets},
                            {name.rows, nb::int_(x.rows)}});
}

}  // namespace fullpass
