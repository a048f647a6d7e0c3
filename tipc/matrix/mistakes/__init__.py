"""Finds likely mistakes in a valid matrix, such as `precision == 'fp61'` when that axis has no such value."""
