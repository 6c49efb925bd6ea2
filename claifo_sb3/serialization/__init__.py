"""The stored file format: archives, their schema and migrations."""
