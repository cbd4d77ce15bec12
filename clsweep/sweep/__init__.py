"""Getting runs trained: packing them into jobs, on Ray or in this process."""
