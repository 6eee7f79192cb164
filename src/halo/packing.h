// Where the rows of a round of the direct halo lie in its buffers, and which of them travel.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/parallel.h"
#include "core/portable.h"

namespace halo::lammps {

/// How many of each cell vector lead from an atom to a periodic image of it.
struct Image {
  std::int16_t along[3];
};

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
  /// A rank's message to itself is read where it was packed, and not in the buffer.
  int own_message = -1;
  char* own_start = nullptr;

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

  /// A place within its message. Each function gives its row there, or null if that is left out.
  /// The last two also pass its slot on, if the caller `is_first` of those who share the row.
  struct Spot {
    char* message;
    std::size_t first_byte;  ///< of the message, in a buffer of this end
    int place;
    int* slot;  ///< among the packing's; null if all rows travel
    std::size_t header_bytes, row_bytes;

    HALO_INLINE char* row() const { return numbered(slot == nullptr ? place : *slot); }
    HALO_INLINE char* on_leaving(bool is_first) const {
      if (slot != nullptr && is_first) header()[place] = *slot;
      return row();
    }
    HALO_INLINE char* on_arrival(bool is_first) const {
      if (slot == nullptr) return row();
      if (is_first) *slot = header()[place];
      return numbered(header()[place]);
    }
    /// The counterpart of its `row` in another buffer of this end.
    HALO_INLINE char* in(char* buffer, const char* row) const {
      return row == nullptr ? nullptr : buffer + first_byte + (row - message);
    }

   private:
    HALO_INLINE int* header() const { return reinterpret_cast<int*>(message); }
    HALO_INLINE char* numbered(int number) const {
      return number == kLeftOut ? nullptr : message + header_bytes + number * row_bytes;
    }
  };

  HALO_INLINE Spot locate(char* buffer, int place, std::size_t row_bytes) const {
    const int message = message_of(place);
    const std::size_t first_byte = start(message, row_bytes);
    return {message == own_message ? own_start : buffer + first_byte,
            first_byte,
            place - messages[message].first,
            slot == nullptr ? nullptr : slot + place,
            header_bytes(message),
            row_bytes};
  }

 private:
  static constexpr std::size_t kAlignment = 16;
};

}  // namespace halo::lammps
