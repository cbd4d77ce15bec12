"""An experiment against a store: its runs, their states, and the machines' capacity."""
