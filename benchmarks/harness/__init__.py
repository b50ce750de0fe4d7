"""The parts of compare.py. Only the measuring process imports the libraries under test."""
