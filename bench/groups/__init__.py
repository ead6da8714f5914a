"""Each module is a group of the table. Its `rows(root)` runs in an empty folder and in a process of its own."""
