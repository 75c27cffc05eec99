"""Parity, and an export's self-test."""
