#!/bin/bash
#SBATCH --job-name=halo-water
#SBATCH --nodes=1
#SBATCH --gpus-per-node=4
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=01:00:00

# One rank for each GPU. Load the modules that LAMMPS was built with, then give the prefix that
# the plugin was installed into:  sbatch gpu-nodes.sbatch $HOME/opt/pair_halo
set -e
source "${1:?give the prefix of pair_halo}/share/pair_halo/env.sh"
export OMP_NUM_THREADS=1

cp "$PAIR_HALO_SHARE"/examples/water/{in.water,water.data} .

# Slurm may name the GPUs' type too, as in h100:4.
gpus=${SLURM_GPUS_PER_NODE##*:}

# 12 x 12 x 12 copies are 331,776 atoms. Without KOKKOS in LAMMPS, leave out -k and -sf.
srun lmp -k on g "$gpus" -sf kk -in in.water -var copies "${COPIES:-12}" -var steps "${STEPS:-20000}"
