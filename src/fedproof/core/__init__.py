"""What every stage shares: components, updates, stored results, random keys and errors."""
