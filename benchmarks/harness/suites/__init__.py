"""The rows of the suites, and each operation as its peers would compute it."""
