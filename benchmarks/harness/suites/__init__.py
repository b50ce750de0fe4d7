"""The rows of the two suites, and each operation as its peers would compute it."""
