"""Many runs from one file: expanded, validated, prepared, and run locally or on Slurm."""
