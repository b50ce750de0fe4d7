"""The benchmark of plain loop nests, beside C compilers."""
