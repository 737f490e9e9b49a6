"""What is known of whether the logger could take every action that a policy may take."""

FULL, PARTIAL, UNKNOWN = "full", "partial", "unknown"
