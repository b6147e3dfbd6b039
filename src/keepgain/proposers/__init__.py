"""Proposers write a candidate from a brief."""
