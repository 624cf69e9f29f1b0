"""Tables, and other tools' logs."""
