"""The back ends that start a job: this machine, Slurm and Ray."""
