"""Finds likely mistakes in a valid matrix, such as a comparison with a value that its axis never has."""
