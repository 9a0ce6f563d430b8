"""The part of the Redis store that only workers and operators' commands use."""
