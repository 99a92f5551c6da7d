"""What a search campaign tries, and its folder. Ray Tune and Optuna carry it out, in `cluster`."""
