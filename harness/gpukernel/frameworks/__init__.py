"""torch and Triton. A module here is imported only once the user's code has imported its framework."""
