"""The least time that a workload's arithmetic and memory traffic can take on a machine.

Only multiply-adds are counted, forward and backward, and each layer is summed in whichever order
is cheaper. Activations, sensitivities, invariants, lists and launches count as free, so no
implementation gets below this floor, and narrow models stay well above it.
"""

from dataclasses import dataclass

from workloads import ATOM_LAYERS, SENSITIVITIES, Workload


@dataclass(frozen=True)
class Machine:
    """Measured rates of one GPU or one core."""

    vector_flops: float  # float32
    matrix_flops: float  # of float32-accurate matrix products, on tensor cores if they are faster
    bytes_per_second: float


@dataclass(frozen=True)
class Work:
    """Of one atom in one step."""

    edge_flops: float = 0
    matrix_flops: float = 0
    bytes_moved: float = 0

    def __add__(self, other: "Work") -> "Work":
        return Work(
            self.edge_flops + other.edge_flops,
            self.matrix_flops + other.matrix_flops,
            self.bytes_moved + other.bytes_moved,
        )

    def seconds(self, machine: Machine) -> float:
        arithmetic = self.edge_flops / machine.vector_flops
        arithmetic += self.matrix_flops / machine.matrix_flops
        return max(arithmetic, self.bytes_moved / machine.bytes_per_second)


def count_work(workload: Workload, neighbors: float, active: float, machine: Machine) -> Work:
    """`active` is the mean number of sensitivities that are not zero to rounding on an edge."""
    f, m = workload.features, workload.components
    # Positions in and forces out, in float64.
    total = Work(bytes_moved=2 * 3 * 8)
    for layer, inputs in enumerate(workload.input_widths()):
        # An edge of the first layer carries one number, as its input is one-hot.
        carried = 1 if layer == 0 else inputs
        # Each order has three sums over edges (value and two gradients) and two matrix products.
        # A scalar layer has no angular sums.
        product = 2 * 2 * SENSITIVITIES * inputs * f
        environment_first = Work(2 * 3 * neighbors * active * m * carried, product * m)
        weights_first = Work(2 * 3 * neighbors * f * (active + (m if m > 1 else 0)), product)
        total += min(environment_first, weights_first, key=lambda work: work.seconds(machine))

        self_term = 0 if layer == 0 else 1
        square_products = self_term + workload.invariants + 1 + 2 * ATOM_LAYERS
        # The neighbours' indices are read in both passes; features and their gradients are written
        # and read once between two layers.
        traffic = 2 * 4 * neighbors + (0 if layer == 0 else 4 * 4 * inputs)
        total += Work(matrix_flops=2 * 2 * square_products * f * f, bytes_moved=traffic)
    return total
