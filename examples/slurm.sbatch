#!/bin/bash
# MNIST with 64 agents on 4 machines. Submit it again to go on after the time limit.
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --time=01:00:00
# Two minutes before the limit, the ranks are told to save and stop.
#SBATCH --signal=TERM@120

# Both folders are on a file system that all machines share.
data=${MNIST:?the folder of the four IDX files}
out=${OUT:-runs/mnist-64}

if [ -e "$out/config.toml" ]; then
    flags=(--resume "$out")
else
    flags=(--data "$data" --agents 64 --topology torus --checkpoint-every 500 --out "$out")
fi
srun --mpi=pmix --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    bilevel run --engine mpi "${flags[@]}"
