"""What a campaign asks for, checked and resolved."""
