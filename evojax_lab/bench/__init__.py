"""The command `evojax-lab bench`, which measures each model's throughput over batch sizes."""
