"""Problems, and their simulators."""
