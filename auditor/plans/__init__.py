"""From a described design to its table."""
