"""Explaining failures: whose fault, which stage, the smallest problem, and which failures share a cause."""
