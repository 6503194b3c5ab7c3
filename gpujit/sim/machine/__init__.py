"""The machine that both front ends lower to: its bytecode, and the code that numba compiles to run it."""
