"""What the compiler's passes keep to, whatever the operator."""
