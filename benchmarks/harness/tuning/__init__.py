"""The tuner: its pace, what it gains, its strategies, and TVM's beside it."""
