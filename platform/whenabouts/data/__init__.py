"""What training sees: the splits, the label budget, packed arrays and batches."""
