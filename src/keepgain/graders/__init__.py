"""Graders: what checks an answer."""
