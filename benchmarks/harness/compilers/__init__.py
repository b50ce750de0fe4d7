"""Other tensor compilers as peers, which are given the same maths and no schedule."""
