"""Claim a job, load its inputs, call the engine in a child process, save the result."""
