// Where the rows of a round of the direct halo lie in its buffers, and which of them travel.
#pragma once

#include <cstddef>

#include "core/parallel.h"
#include "core/portable.h"

namespace halo::lammps {

/// A run of *places*, whose rows travel in one message.
struct Message {
  int rank = 0;
  int first = 0;
  int rows = 0;
  /// Of a message to a reader: the ghost rows that this rank has from that one.
  Range ghost_rows{};
};

/// One end of a round. Without `slot`, the rows of all places lie end to end. With it, a message
/// starts with the slots of its places, and then has only the rows that travel.
struct Packing {
  static constexpr int kLeftOut = -1;

  int places = 0;
  const int* rows = nullptr;  ///< [places]; null for the rows from `first_row` on
  int first_row = 0;
  const Message* messages = nullptr;
  int message_count = 0;
  int* slot = nullptr;  ///< [places]: the row's number within its message, or `kLeftOut`

  HALO_INLINE std::size_t row(int place) const {
    return rows == nullptr ? first_row + place : rows[place];
  }

  HALO_INLINE int message_of(int place) const {
    int low = 0;
    for (int high = message_count; high - low > 1;) {
      const int middle = (low + high) / 2;
      (messages[middle].first <= place ? low : high) = middle;
    }
    return low;
  }

  /// The byte at which a message starts. Each has room for all its places, and for alignment.
  HALO_INLINE std::size_t start(int message, std::size_t row_bytes) const {
    const std::size_t first = message < message_count ? messages[message].first : places;
    if (slot == nullptr) return first * row_bytes;
    return (first * (row_bytes + sizeof(int)) / kAlignment + 2 * std::size_t{1} * message) *
           kAlignment;
  }
  HALO_INLINE std::size_t header_bytes(int message) const {
    if (slot == nullptr) return 0;
    return (messages[message].rows * sizeof(int) + kAlignment - 1) / kAlignment * kAlignment;
  }
  std::size_t bytes(std::size_t row_bytes) const { return start(message_count, row_bytes); }

  /// Each of these gives the place's row in `buffer`, or null if it is left out. The last two also
  /// note its slot, if the caller `is_first` of those who share the row.
  HALO_INLINE char* find(char* buffer, int place, std::size_t row_bytes) const {
    if (slot == nullptr) return buffer + place * row_bytes;
    return row_in(buffer, message_of(place), slot[place], row_bytes);
  }
  HALO_INLINE char* on_leaving(char* buffer, int place, std::size_t row_bytes,
                               bool is_first) const {
    if (slot != nullptr && is_first) {
      slot_in(buffer, message_of(place), place, row_bytes) = slot[place];
    }
    return find(buffer, place, row_bytes);
  }
  HALO_INLINE char* on_arrival(char* buffer, int place, std::size_t row_bytes,
                               bool is_first) const {
    if (slot == nullptr) return buffer + place * row_bytes;
    const int message = message_of(place);
    const int found = slot_in(buffer, message, place, row_bytes);
    if (is_first) slot[place] = found;
    return row_in(buffer, message, found, row_bytes);
  }

 private:
  static constexpr std::size_t kAlignment = 16;

  HALO_INLINE int& slot_in(char* buffer, int message, int place, std::size_t row_bytes) const {
    int* const slots = reinterpret_cast<int*>(buffer + start(message, row_bytes));
    return slots[place - messages[message].first];
  }
  HALO_INLINE char* row_in(char* buffer, int message, int number, std::size_t row_bytes) const {
    if (number == kLeftOut) return nullptr;
    return buffer + start(message, row_bytes) + header_bytes(message) + number * row_bytes;
  }
};

}  // namespace halo::lammps
