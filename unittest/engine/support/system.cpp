#include "support/system.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#ifdef HALO_CUDA
#include "core/cuda/runtime.h"
#endif

namespace halo::test {
namespace {

template <class T>
void add_and_spoil(T* owner, T* ghost, int width) {
  for (int k = 0; k < width; ++k) owner[k] += ghost[k];
  // The contract leaves ghost rows undefined, so nothing may read them again.
  std::fill_n(ghost, width, std::numeric_limits<T>::quiet_NaN());
}

/// Calls `work` with a host copy of the first `count` of a GPU's rows, and copies them back.
template <class Work>
void through_host([[maybe_unused]] const Rows& rows, [[maybe_unused]] int count,
                  [[maybe_unused]] const Work& work) {
#ifdef HALO_CUDA
  std::vector<char> copy(count * rows.row_bytes());
  cuda::kGpuMemory.download(copy.data(), rows.data, copy.size());
  work(Rows{copy.data(), rows.width, rows.scalar, Device::cpu});
  cuda::kGpuMemory.copy(rows.data, copy.data(), copy.size());
#endif
}

}  // namespace

System::System(const Structure& structure, double range, Folding folding)
    : x_(structure.x), type_(structure.type), element_of_type_(structure.element_of_type) {
  list_.owned = static_cast<int>(x_.size());
  for (int atom = 0; atom < list_.owned; ++atom) {
    owner_.push_back(atom);
    for (int axis = 0; axis < 3; ++axis) {
      x_[atom][axis] -= structure.box[axis] * std::floor(x_[atom][axis] / structure.box[axis]);
    }
  }
  add_ghosts(structure.box, range);
  assign_rows(folding);
  find_neighbors(structure.box, range);
}

void System::add_ghosts(const Point& box, double range) {
  for (int axis = 0; axis < 3; ++axis) {
    const int images = static_cast<int>(std::ceil(range / box[axis]));
    const std::size_t known = x_.size();
    for (int image = -images; image <= images; ++image) {
      for (std::size_t atom = 0; atom < known && image != 0; ++atom) {
        Point point = x_[atom];
        point[axis] += image * box[axis];
        if (point[axis] < -range || point[axis] > box[axis] + range) continue;
        x_.push_back(point);
        type_.push_back(type_[atom]);
        owner_.push_back(owner_[atom]);
      }
    }
  }
  list_.atoms = static_cast<int>(x_.size());
}

void System::assign_rows(Folding folding) {
  for (int atom = 0; atom < list_.atoms; ++atom) {
    const bool is_beyond_x = x_[atom][0] != x_[owner_[atom]][0];
    const bool folded = atom >= list_.owned &&
                        (folding == Folding::all || (folding == Folding::y_and_z && !is_beyond_x));
    row_of_atom_.push_back(folded ? owner_[atom] : static_cast<int>(atom_of_row_.size()));
    if (!folded) atom_of_row_.push_back(atom);
  }
  list_.rows = static_cast<int>(atom_of_row_.size());
  if (list_.rows < list_.atoms) {
    list_.row_of_atom = row_of_atom_.data();
    list_.atom_of_row = atom_of_row_.data();
  }
}

void System::find_neighbors(const Point& box, double range) {
  // Bins as wide as the range, with room for the ghosts and an empty rim.
  const auto bin_along = [&](double x) { return static_cast<int>(x / range + 2.5); };
  const int bins[3] = {bin_along(box[0]) + 3, bin_along(box[1]) + 3, bin_along(box[2]) + 3};
  const auto bin_of = [&](const Point& x) {
    return bin_along(x[0]) + bins[0] * (bin_along(x[1]) + bins[1] * bin_along(x[2]));
  };
  std::vector<std::vector<int>> members(static_cast<std::size_t>(bins[0]) * bins[1] * bins[2]);
  for (int atom = 0; atom < list_.atoms; ++atom) members[bin_of(x_[atom])].push_back(atom);

  constexpr int kBondFlag = 1 << 30;
  neighbors_.resize(list_.owned);
  for (int atom = 0; atom < list_.owned; ++atom) {
    const Point& x = x_[atom];
    for (int k = 0; k < 27; ++k) {
      const int step = (k % 3 - 1) + bins[0] * ((k / 3 % 3 - 1) + bins[1] * (k / 9 - 1));
      for (const int other : members[bin_of(x) + step]) {
        const Vec3<double> d{x_[other][0] - x[0], x_[other][1] - x[1], x_[other][2] - x[2]};
        if (other == atom || dot(d, d) >= range * range) continue;
        neighbors_[atom].push_back(other % 5 == 0 ? other | kBondFlag : other);
      }
    }
    centre_.push_back(atom);
    count_.push_back(static_cast<int>(neighbors_[atom].size()));
    first_.push_back(neighbors_[atom].data());
  }
  list_.centres = list_.owned;
  list_.centre = centre_.data();
  list_.count = count_.data();
  list_.first = first_.data();
}

void System::forward(const Rows& rows) {
  if (rows.device == Device::cuda) {
    return through_host(rows, list_.rows, [&](const Rows& copy) { forward(copy); });
  }
  char* data = static_cast<char*>(rows.data);
  const std::size_t bytes = rows.row_bytes();
  for (int row = list_.owned; row < list_.rows; ++row) {
    std::memcpy(data + row * bytes, data + owner_[atom_of_row_[row]] * bytes, bytes);
  }
}

void System::reverse(const Rows& rows) {
  if (rows.device == Device::cuda) {
    return through_host(rows, list_.rows, [&](const Rows& copy) { reverse(copy); });
  }
  const auto add_rows = [&](auto* data) {
    for (std::ptrdiff_t row = list_.owned; row < list_.rows; ++row) {
      const std::ptrdiff_t owner = owner_[atom_of_row_[row]];
      add_and_spoil(data + owner * rows.width, data + row * rows.width, rows.width);
    }
  };
  if (rows.scalar == Scalar::float32) {
    add_rows(static_cast<float*>(rows.data));
  } else {
    add_rows(static_cast<double*>(rows.data));
  }
}

Result System::evaluate(Evaluator& evaluator, const Query& query) {
  Result result;
  const std::size_t atoms = list_.atoms;
  const std::size_t owned = list_.owned;
  Request request;
  request.totals = query.totals;
  request.member = query.member;
  request.quantity = query.quantity;
  request.moment_direction = query.moment_direction;
  struct Array {
    std::vector<double>& values;
    double*& tally;
    int width;
  };
  std::vector<Array> arrays{{result.force, request.tallies.force, 3}};
  if (query.per_atom) {
    arrays.push_back({result.energy, request.tallies.energy, 1});
    arrays.push_back({result.virial, request.tallies.virial, 6});
  }
  if (query.per_atom && query.centroid_virial) {
    arrays.push_back({result.centroid_virial, request.tallies.centroid_virial, 9});
  }
  for (const Array& array : arrays) {
    array.values.resize(atoms * array.width);
    array.tally = array.values.data();
  }
  for (const std::string& name : query.outputs) {
    result.outputs[name].assign(owned, std::numeric_limits<double>::quiet_NaN());
    request.outputs.push_back({name, result.outputs[name].data()});
  }

  const Atoms view{reinterpret_cast<const double*>(x_.data()), type_.data(),
                   element_of_type_.data(), static_cast<int>(element_of_type_.size())};
  result.totals = evaluator.evaluate(view, *this, request);

  for (const Array& array : arrays) {
    for (std::size_t row = owned; row < atom_of_row_.size(); ++row) {
      const std::size_t ghost = atom_of_row_[row];
      const std::size_t owner = owner_[ghost];
      add_and_spoil(array.tally + owner * array.width, array.tally + ghost * array.width,
                    array.width);
    }
    array.values.resize(owned * array.width);
  }
  return result;
}

void System::displace(const std::vector<double>& by) {
  for (int atom = 0; atom < list_.atoms; ++atom) {
    for (int axis = 0; axis < 3; ++axis) x_[atom][axis] += by[3 * owner_[atom] + axis];
  }
}

void System::transform(const std::array<Point, 3>& matrix) {
  for (Point& x : x_) {
    const auto component = [x](const Point& row) {
      return row[0] * x[0] + row[1] * x[1] + row[2] * x[2];
    };
    x = {component(matrix[0]), component(matrix[1]), component(matrix[2])};
  }
}

void System::set_type(int atom, int type) {
  for (int image = 0; image < list_.atoms; ++image) {
    if (owner_[image] == atom) type_[image] = type;
  }
}

}  // namespace halo::test
