// The common analyzers' states for all columns of a block, in one call without the GIL.
#include "kernels/accumulators.h"

#include <deque>
#include <numeric>

#include "kernels/partitions.h"
#include "python/arrays.h"

namespace fullpass {
namespace {

enum class Kernel { kMoments, kExtremes, kCount, kTokens };  // As in _analyzers/base.py.

PyArrayObject* as_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

nb::object contiguous(nb::handle array, int type) {
  return checked(PyArray_FROMANY(array.ptr(), type, 1, 1, NPY_ARRAY_IN_ARRAY | NPY_ARRAY_FORCECAST));
}

template <class T>
nb::object one_value(T value, int type) {
  const npy_intp size = 1;
  nb::object array = checked(PyArray_SimpleNew(1, &size, type));
  std::memcpy(PyArray_DATA(as_array(array)), &value, PyArray_ITEMSIZE(as_array(array)));
  return array;
}

nb::tuple copy_tokens(const TokenTable& table) {
  const StringsView view = table.tokens();
  Buffer<char> data;
  Buffer<int64_t> offsets;
  unlocked(view.size / 16, [&] { data.append(view.data.data(), view.data.size()), offsets.append(view.bounds, view.size + 1); });
  return nb::make_tuple(to_numpy(data), to_numpy(offsets));
}

// Calls `function` with a null pointer to the array's type of number.
template <class Function>
void visit_numbers(char kind, size_t width, Function&& function) {
  const auto attempt = [&](auto* none) {
    using T = std::remove_pointer_t<decltype(none)>;
    const char own = std::is_floating_point_v<T> ? 'f' : std::is_signed_v<T> ? 'i' : 'u';
    return own == kind && sizeof(T) == width && (function(static_cast<const T*>(none)), true);
  };
  const auto any = [&](auto... numbers) { return (attempt(static_cast<decltype(numbers)*>(nullptr)) || ...); };
  if (!any(0.f, 0., int64_t{}, int32_t{}, int16_t{}, int8_t{}, uint64_t{}, uint32_t{}, uint16_t{}, uint8_t{})) {
    throw std::invalid_argument("no accumulator takes this dtype");
  }
}

// One analyzer on one column. Only `run` may be called without the GIL.
class Accumulator {
 public:
  Accumulator(Kernel kernel, nb::handle column) : kernel_(kernel), values_(column.attr("values")) {
    size_ = nb::len(values_);
    if (const nb::object valid = column.attr("valid"); !valid.is_none()) {
      mask_ = contiguous(valid, NPY_BOOL);
      if (nb::len(mask_) != size_) throw nb::value_error("a mask has another size than its values");
      valid_ = static_cast<const bool*>(PyArray_DATA(as_array(mask_)));
    }
    if (kernel == Kernel::kCount) return;
    if (!PyArray_Check(values_.ptr())) {
      strings_.emplace(values_);
      entries_ = nb::len(nb::object(values_.attr("bounds"))) - (strings_->view.stride == 1);
      return;
    }
    values_ = contiguous(values_, kernel == Kernel::kTokens ? NPY_INT64 : PyArray_TYPE(as_array(values_)));
    PyArrayObject* array = as_array(values_);
    data_ = PyArray_BYTES(array), kind_ = PyArray_DESCR(array)->kind, width_ = PyArray_ITEMSIZE(array);
  }

  size_t size() const { return size_; }

  void run() {
    if (kernel_ == Kernel::kCount) {
      moments_.count = static_cast<double>(valid_ ? std::count(valid_, valid_ + size_, true) : size_);
    } else if (kernel_ == Kernel::kTokens) {
      run_tokens();
    } else {
      visit_numbers(kind_, width_, [&](auto* values) {
        values = reinterpret_cast<decltype(values)>(data_);
        if (kernel_ == Kernel::kMoments) return void(moments_ = find_moments(values, valid_, size_));
        const auto [low, high] = find_extremes(values, valid_, size_);
        std::memcpy(&low_, &low, sizeof low), std::memcpy(&high_, &high, sizeof high);
      });
    }
  }

  // `group` is an array of one 0.
  nb::tuple state(nb::handle group) {
    const auto number = [](double value) { return one_value(value, NPY_FLOAT64); };
    if (kernel_ == Kernel::kCount) return nb::make_tuple(group, number(moments_.count));
    if (kernel_ == Kernel::kMoments) {
      return nb::make_tuple(group, number(moments_.count), number(moments_.mean), number(moments_.deviations));
    }
    if (kernel_ == Kernel::kExtremes) {
      const int type = PyArray_TYPE(as_array(values_));
      return nb::make_tuple(group, one_value(low_, type), one_value(high_, type));
    }
    const nb::tuple keys = tokens_.distinct ? to_numpy(*tokens_.distinct)
                                            : nb::make_tuple(values_.attr("data"), values_.attr("bounds"), to_numpy(tokens_.entries));
    return nb::make_tuple(keys, nb::make_tuple(to_numpy(groups_), to_numpy(tokens_.counts)));
  }

 private:
  void run_tokens() {
    Buffer<int64_t> offsets(strings_ ? 0 : size_ + 1);  // An integer's token is its eight bytes.
    for (size_t i = 0; i < offsets.size(); ++i) offsets[i] = static_cast<int64_t>(8 * i);
    const StringsView view = strings_ ? strings_->view : StringsView{{data_, 8 * size_}, offsets.data(), 1, nullptr, size_};
    tokens_ = count_tokens(view, entries_, valid_);
    groups_ = Buffer<int64_t>(tokens_.counts.size());
    std::iota(groups_.data(), groups_.data() + groups_.size(), 0);
  }

  Kernel kernel_;
  nb::object values_, mask_;
  std::optional<BorrowedStrings> strings_;
  const char* data_ = nullptr;
  const bool* valid_ = nullptr;
  size_t size_, entries_ = 0, width_ = 0;
  char kind_ = 0;

  Moments moments_;
  uint64_t low_ = 0, high_ = 0;  // The bytes of a number of the column's dtype.
  BlockCounts tokens_;
  Buffer<int64_t> groups_;  // Each token is a group of its own.
};

nb::list accumulate(const nb::list& kernels, const nb::list& columns) {
  std::deque<Accumulator> each;
  size_t values = 0;
  for (size_t i = 0; i < kernels.size(); ++i) {
    values += each.emplace_back(Kernel{nb::cast<int>(kernels[i])}, columns[i]).size();
  }
  unlocked(values / 4, [&] {
    for (Accumulator& one : each) one.run();
  });
  const nb::object group = one_value(int64_t{0}, NPY_INT64);
  nb::list states;
  for (Accumulator& one : each) states.append(one.state(group));
  return states;
}

nb::list partition(nb::handle strings, nb::handle which, size_t width, unsigned shift, size_t count) {
  if (shift > 58 || count < 1 || count > 64) throw nb::value_error("no such partitions");
  const BorrowedStrings keys(strings);
  const Borrowed groups(contiguous(which, NPY_INT64), 8);
  std::vector<Partition> parts =
      unlocked(keys.view.size, [&] { return partition_keys(keys.view, groups.as<int64_t>(), groups.size(), width, shift, count); });
  nb::list out;
  for (Partition& part : parts) out.append(nb::make_tuple(to_numpy(part.keys), to_numpy(part.entries), to_numpy(part.groups)));
  return out;
}

}  // namespace

void bind_accumulators(nb::module_& module) {
  module.def("accumulate", &accumulate);
  module.def("partition_keys", &partition);
  nb::class_<TokenCounts>(module, "TokenCounts")
      .def(nb::init<>())
      .def_prop_ro("nbytes", [](const TokenCounts& self) { return self.table.nbytes() + self.totals.nbytes(); })
      .def("add",
           [](TokenCounts& self, nb::handle strings, nb::handle which, nb::handle amounts) {
             const BorrowedStrings tokens(strings);
             const Borrowed groups(contiguous(which, NPY_INT64), 8), weights(contiguous(amounts, NPY_FLOAT64), 8);
             if (groups.size() != weights.size()) throw nb::value_error("sizes differ");
             unlocked(tokens.view.size, [&] { self.add(tokens.view, groups.as<int64_t>(), weights.as<double>(), groups.size()); });
           })
      .def("state", [](const TokenCounts& self) {
        Buffer<double> totals;
        unlocked(self.totals.size() / 16, [&] { totals.append(self.totals.data(), self.totals.size()); });
        return nb::make_tuple(copy_tokens(self.table), to_numpy(totals));
      });
}

}  // namespace fullpass
