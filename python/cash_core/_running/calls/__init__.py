"""What one call of an oracle takes and gives."""
