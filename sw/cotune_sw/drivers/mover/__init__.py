"""The mover's driver: a step becomes a job, the job tiles, and the tiles commands."""
