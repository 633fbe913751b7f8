"""An agent that maps an unknown grid level."""
