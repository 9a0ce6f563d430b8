"""The schema of the archive, as the steps that built it. Workers read the tables from the database."""
