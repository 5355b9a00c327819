"""Rows that training changes, their gradients and their deltas. It knows no layer or model."""
