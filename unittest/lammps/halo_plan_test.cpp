#include "halo/halo_plan.h"

#include <map>

#include <gtest/gtest.h>

#include "halo/position_plan.h"

namespace halo::lammps {
namespace {

using Ints = std::vector<int>;

/// Rank 1 of 3 owns five atoms. Atom 4 has no list.
class HaloPlanTest : public testing::Test {
 protected:
  static constexpr int kOwned = 5;

  NeighborList plan(bool fold, bool has_images = true) {
    std::vector<Origin> origins(kOwned);
    origins.insert(origins.end(), ghosts_.begin(), ghosts_.end());
    NeighborList list;
    list.owned = kOwned;
    list.atoms = static_cast<int>(origins.size());
    list.centres = 4;
    list.centre = centres_.data();
    list.count = counts_.data();
    list.table = table_.data();
    list.atom_stride = 3;
    list.slot_stride = 1;
    plan_.start_marking(list);
    wanted_ = plan_.number_rows(list, origins.data(), fold, has_images);
    return list;
  }

  static Ints ghost_rows(const NeighborList& list) {
    return {list.row_of_atom + kOwned, list.row_of_atom + list.atoms};
  }

  std::map<int, Ints> wanted() const {
    std::map<int, Ints> by_rank;
    for (const Message& owner : wanted_.by_rank) {
      const auto first = wanted_.atoms.begin() + owner.first;
      by_rank[owner.rank] = {first, first + owner.rows};
    }
    return by_rank;
  }

  // Atoms 5 to 10. The last is in no list.
  std::vector<Origin> ghosts_{{2, 7}, {1, 3}, {0, 7}, {2, 7}, {1, 3}, {0, 1}};
  Ints centres_{0, 1, 2, 3, 4};
  Ints counts_{2, 3, 1, 2, 0};
  Ints table_{6, 9, 0, /**/ 0, 5, 7, /**/ 1, 0, 0, /**/ 8 | 1 << 30, 2, 0};
  HaloPlan plan_{host_space(), kHostMemory, 1};
  Requests wanted_;
};

TEST_F(HaloPlanTest, ListedGhostsGetOneRowForEachAtomInTheOrderOfTheirOwners) {
  plan(false);  // which must leave nothing behind
  const NeighborList list = plan(true);
  EXPECT_EQ(list.rows, 7);
  EXPECT_EQ(ghost_rows(list), (Ints{6, 3, 5, 6, 3, NeighborList::kNoRow}));
  EXPECT_EQ(Ints(list.atom_of_row, list.atom_of_row + 7), (Ints{0, 1, 2, 3, 4, 7, 5}));
  EXPECT_EQ(wanted(), (std::map<int, Ints>{{0, {7}}, {2, {7}}}));
}

TEST_F(HaloPlanTest, UnfoldedImagesKeepARowEach) {
  EXPECT_EQ(ghost_rows(plan(false)), (Ints{8, 6, 5, 8, 7, NeighborList::kNoRow}));
  EXPECT_EQ(wanted(), (std::map<int, Ints>{{0, {7}}, {1, {3, 3}}, {2, {7}}}));
}

TEST_F(HaloPlanTest, ASearchThatStartedEarlyGivesTheSameRows) {
  ghosts_[3] = {2, 4};
  for (int list = 0; list < 2; ++list) {  // the second knows that no ghost was folded
    EXPECT_EQ(ghost_rows(plan(false, false)), (Ints{8, 6, 5, 9, 7, NeighborList::kNoRow}));
    EXPECT_EQ(wanted(), (std::map<int, Ints>{{0, {7}}, {1, {3, 3}}, {2, {7, 4}}}));
  }
}

TEST_F(HaloPlanTest, BoundaryListsAGhostRowOrIsSent) {
  NeighborList list = plan(true);
  plan_.grant({{{0, 1, 2}, {2, 0, 1}}, {4, 4, 1}});
  plan_.split_atoms(list);
  EXPECT_EQ(list.boundary, 3);
  EXPECT_EQ(Ints(list.atoms_by_part, list.atoms_by_part + kOwned), (Ints{1, 3, 4, 0, 2}));

  std::vector<float> returned{1, 10, 100};
  std::vector<float> rows(kOwned, 0.5F);
  host_space().add_returned(reinterpret_cast<char*>(returned.data()), plan_.sent(Device::cpu),
                            {rows.data(), 1, Scalar::float32});
  EXPECT_EQ(rows, (std::vector<float>{0.5, 10.5, 0.5, 0.5, 101.5}));
}

TEST_F(HaloPlanTest, ARowTravelsOnlyToReadersWithAnAtomInReach) {
  plan(true);
  plan_.grant({{{0, 0, 1}, {2, 1, 2}}, {1, 1, 3}});
  // Atom 1 has an edge to rank 0's row and a longer one to rank 2's, and atom 3 one to rank 2's.
  const std::vector<std::int64_t> first{0, 0, 2, 2, 3, 3};
  const Ints neighbors{5, 6, 6};
  const std::vector<Vec3<float>> separations{{3.9F, 0, 0}, {0, 4.1F, 0}, {0, 0, -2}};
  const Neighborhood around{0,
                            4,
                            Device::cpu,
                            kOwned,
                            first.data(),
                            nullptr,
                            neighbors.data(),
                            separations.data(),
                            sizeof(int),
                            sizeof(Vec3<float>),
                            Scalar::float32};

  std::vector<float> rows{10, 11, 12, 13, 14};
  Ints slots(3), counts(2);
  Packing sent = plan_.sent(Device::cpu);
  sent.slot = slots.data();
  std::vector<char> buffer(sent.bytes(sizeof(float)));
  host_space().select(around, sent, counts.data());
  host_space().gather({rows.data(), 1, Scalar::float32}, sent, buffer.data());
  EXPECT_EQ(slots, (Ints{0, Packing::kLeftOut, 0}));
  EXPECT_EQ(counts, (Ints{1, 1}));

  // A reader with the same places finds the slots in the messages.
  Ints found(3);
  Packing ghosts = sent;
  ghosts.rows = nullptr;
  ghosts.slot = found.data();
  host_space().scatter(buffer.data(), ghosts, {rows.data(), 1, Scalar::float32}, {});
  EXPECT_EQ(found, slots);
  EXPECT_EQ(rows, (std::vector<float>{11, 0, 13, 13, 14}));
}

TEST(PositionPlanTest, EveryGhostGetsItsOwnersPositionInItsOwnImage) {
  // Atoms 2 to 4 are ghosts. Ranks 0 and 2 answer with this rank's two atoms.
  const std::vector<Origin> origins{
      {}, {}, {2, 0, {{1, 0, 0}}}, {0, 1, {{0, 0, 0}}}, {2, 0, {{0, -2, 1}}}};
  PositionPlan plan(kHostMemory);
  const Requests wanted = plan.number_ghosts(origins.data(), {2, 5});
  EXPECT_EQ(wanted.atoms, (Ints{1, 0, 0}));
  plan.grant(wanted);

  std::vector<double> x{1, 2, 3, /**/ 4, 5, 6};
  x.resize(15);
  std::vector<double> message(9);
  char* const buffer = reinterpret_cast<char*>(message.data());
  host_space().gather({x.data(), 3, Scalar::float64}, plan.sent(Device::cpu), buffer);
  host_space().place_ghosts({plan.ghosts(Device::cpu),
                             buffer,
                             plan.images(),
                             {{10, 0, 0}, {1, 20, 0}, {2, 3, 30}},
                             x.data()});
  EXPECT_EQ(x, (std::vector<double>{1, 2, 3, 4, 5, 6, /**/ 11, 2, 3, 4, 5, 6, 1, -35, 33}));
}

}  // namespace
}  // namespace halo::lammps
