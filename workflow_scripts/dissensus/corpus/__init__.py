"""Converts files of votes to the tables that every later stage reads."""
