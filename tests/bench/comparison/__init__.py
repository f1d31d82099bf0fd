"""The parts of compare.py, which measures harnesses against the scripted model."""
