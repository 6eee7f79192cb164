"""HIP-NN as Torch trains it: its shapes, its inputs, its energy and forces, and its file."""
