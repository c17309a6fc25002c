"""The parts of torch_operators.py."""
